name: GitHub reference
commands: ["@modelcontextprotocol/server-github"]
server:
  # A `path` is one in a repository.
  local: false
  external: false
  labels: [sensitive, untrusted]
  resources:
    repo: &repo
      type: Repo
      pattern: '(\.?[A-Za-z0-9_-][A-Za-z0-9._-]*?)(?:\.git)?'
      template: "{owner}/{value}"
      parent: { type: Owner, pattern: "^([A-Za-z0-9_-]+)/" }
    # The server puts these into a URL as they are, where `..` or `%2e%2e` leads to another repository.
    path: &inside
      <<: *repo
      optional: true
      pattern: '/?(?:(?:\.|\.*[^./\\%?#\s\x00-\x1f][^/\\\x00-\x1f]*)(?:/|$))*'
      template: "{owner}/{repo}"
    branch: *inside
    from_branch: *inside
groups:
  - note: The server gives no hints, so these would count as irreversible.
    tools: [get_file_contents, get_issue, get_pull_request, get_pull_request_comments, get_pull_request_files,
            get_pull_request_reviews, get_pull_request_status, list_commits, list_issues, list_pull_requests,
            search_users]
    settings: { effect: read }
  - note: A query can reach any repository. Repo::"*" stands for one that is not known.
    tools: [search_code, search_issues, search_repositories]
    settings: { effect: read, resources: { $.q: &any { type: Repo, template: "*" }, query: *any } }
  - note: Others read what these write, so each link in the text is judged too.
    tools: [add_issue_comment, create_issue, create_pull_request, create_pull_request_review, update_issue]
    settings:
      effect: write
      external: true
      resources: { title: &links { find: links }, body: *links, "$.comments[*].body": *links }
  - note: Git keeps what these replace. A commit can start the repository's workflows.
    tools: [create_branch, create_or_update_file, push_files, update_pull_request_branch]
    settings: { effect: write, external: true }
  - tools: [create_repository, fork_repository]
    settings:
      effect: write
      external: true
      resources: { organization: { <<: *repo, optional: true, pattern: "[A-Za-z0-9_-]+", template: "{value}/{repo}" } }
  - tools: [merge_pull_request]
    settings: { effect: irreversible, external: true }
