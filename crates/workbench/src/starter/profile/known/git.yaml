name: git
commands: [mcp-server-git, mcp_server_git]
root: argument
server:
  external: false
  resources: { repo_path: Path }
groups:
  - tools: [git_status, git_diff, git_diff_staged, git_diff_unstaged, git_show]
    settings: { effect: read, labels: [sensitive] }
  - note: These show no file.
    tools: [git_log, git_branch]
    settings: { effect: read, labels: [sensitive], resources: { repo_path: { type: Path, recursive: false } } }
  - note: These change only git's own records, so the repository may hold this project.
    tools: [git_commit, git_reset, git_create_branch]
    settings: { effect: write, resources: { repo_path: { type: Path, recursive: false } } }
  - tools: [git_add]
    settings:
      effect: write
      resources:
        repo_path: { type: Path, recursive: false }
        files: { type: Path, recursive: false, relative_to: repo_path }
  - note: This can replace any file, so it is refused in a repository that holds this project.
    tools: [git_checkout]
    settings: { effect: write }
