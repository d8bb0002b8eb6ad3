// What a coding agent may do. Path::"." is the workspace, and Path::"~" is the home folder. What no rule permits is refused.

// Anything goes in the workspace and /tmp, with any program.
@id("workspace") permit (principal, action in Action::"harness/*", resource in Path::".");
@id("tmp") permit (principal, action in Action::"harness/*", resource)
when { resource in [Path::"/tmp", Path::"/private/tmp"] } unless { resource in Path::"~" };
@id("programs") permit (principal, action in [Action::"harness/shell", Action::"harness/web_search", Action::"harness/delegate", Action::"harness/internal"], resource);

// The system and your toolchains can be read.
@id("system") permit (principal, action in [Action::"harness/read", Action::"harness/list"], resource)
when { resource in [Path::"/usr", Path::"/bin", Path::"/sbin", Path::"/lib", Path::"/lib32", Path::"/lib64", Path::"/etc", Path::"/opt", Path::"/snap",
  Path::"/nix/store", Path::"/home/linuxbrew/.linuxbrew"] } unless { resource in Path::"~" };
@id("toolchains-and-skills") permit (principal, action in [Action::"harness/read", Action::"harness/list"], resource)
when { resource in [Path::"~/.cargo/bin", Path::"~/.cargo/env", Path::"~/.rustup", Path::"~/go/bin", Path::"~/.local/bin", Path::"~/.local/lib", Path::"~/.sdkman/candidates",
  Path::"~/.nvm", Path::"~/.volta", Path::"~/.bun/bin", Path::"~/.deno/bin", Path::"~/.npm-global/bin", Path::"~/.npm-global/lib", Path::"~/.local/share/fnm", Path::"~/.asdf",
  Path::"~/.pyenv", Path::"~/.rbenv", Path::"~/.local/share/uv/python", Path::"~/.local/share/uv/tools", Path::"~/.local/share/pipx/venvs", Path::"~/.local/share/mise",
  Path::"~/miniconda3", Path::"~/miniforge3", Path::"~/anaconda3", Path::"~/micromamba", Path::"~/.local/share/pnpm",
  Path::"~/.agents/skills", Path::"~/.claude/skills", Path::"~/.claude/plugins", Path::"~/.codex/skills", Path::"~/.codex/plugins", Path::"~/.gemini/skills"] };

// Secrets are closed. `dynamic` marks a path that a command's text does not show, which the last two rules deal with.
@id("env-files-and-keys") @reason("This file may hold secrets. Ask a person for what you need from it.")
forbid (principal, action in [Action::"harness/read", Action::"harness/write", Action::"harness/delete"], resource is Path in Path::".")
when { resource.name like "*.env" || resource.name like ".env.*" || ["pem", "key", "p12", "pfx"].contains(resource.extension) ||
  [".envrc", ".dev.vars", ".netrc", ".pypirc", ".git-credentials", "id_rsa", "id_ecdsa", "id_ed25519"].contains(resource.name) }
unless { [".env.example", ".env.sample", ".env.template", "cacert.pem"].contains(resource.name) ||
  resource.path like "*/node_modules/*" || resource.path like "*/site-packages/*" || context.input.dynamic };
@id("credentials") forbid (principal, action in Action::"harness/*", resource)
when { resource in [Path::"~/.ssh", Path::"~/.aws", Path::"~/.gnupg",
  Path::"/etc/shadow", Path::"/etc/shadow-", Path::"/etc/gshadow", Path::"/etc/gshadow-", Path::"/etc/ssh", Path::"/etc/ssl/private"] }
unless { context.input has dynamic && context.input.dynamic };

// Known hosts can be read. Any other request needs a person. In the sandbox the proxy asks, and so the hook does not.
@id("registries-and-provider") permit (principal, action == Action::"net:read", resource) when { context.input.registry || context.input.provider };
@id("code-and-documentation") permit (principal, action in [Action::"net:read", Action::"harness/fetch"], resource)
when { resource in [Host::"github.com", Host::"githubusercontent.com", Host::"gitlab.com", Host::"bitbucket.org", Host::"codeberg.org",
  Host::"docs.python.org", Host::"docs.rs", Host::"doc.rust-lang.org", Host::"developer.mozilla.org", Host::"nodejs.org", Host::"typescriptlang.org",
  Host::"go.dev", Host::"readthedocs.io", Host::"learn.microsoft.com", Host::"stackoverflow.com", Host::"wikipedia.org"] };
@id("other-fetches") permit (principal, action == Action::"harness/fetch", resource) // `git pull` is dynamic, since it shows no host
when { !context.input.by_provider && (context.confined || context.input.dynamic || resource in [Host::"localhost", Host::"127.0.0.1"]) };
@id("network-needs-a-person") permit (principal, action in [Action::"net:read", Action::"net:write", Action::"net:tunnel", Action::"harness/fetch"], resource)
when { context.approved };
@id("unknown-tools-need-a-person") permit (principal, action == Action::"harness:other", resource) when { context.approved };

// The rest is for hooks alone. The sandbox has its own caches and working files, and needs no command's text.
@id("package-sources") permit (principal, action in [Action::"harness/read", Action::"harness/list"], resource)
when { !context.confined && resource in [Path::"~/.cargo/registry", Path::"~/go/pkg/mod", Path::"~/.m2/repository"] };
@id("working-files") permit (principal, action in Action::"harness/*", resource is Path)
when { !context.confined && (resource in [Path::"~/.claude/plans", Path::"~/.gemini/tmp"] ||
  (resource in Path::"~/.claude/projects" && (resource.path like "*/memory*" || resource.path like "*/tool-results*"))) };
@id("pushes-need-a-person") forbid (principal, action == Action::"harness/shell", resource)
when { context.input.network_write } unless { context.confined || context.approved };
@id("unknown-paths") permit (principal, action in Action::"harness/*", resource is Path) when { context.input.dynamic };
@id("unknown-paths-need-a-person") @reason("To go on without one, write the command's programs and paths out in full.")
forbid (principal, action in Action::"harness/*", resource is Path) when { context.input.dynamic } unless { context.approved || context.input.inline_code };
