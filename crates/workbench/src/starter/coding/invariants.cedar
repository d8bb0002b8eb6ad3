// `toolgate prove` shows that the policies allow no call that one of these forbids.
// A path is `dynamic` when a command's text does not show it. Only the sandbox can hold such a command to the rules on paths.

@id("writes-stay-in-the-workspace-and-tmp")
forbid (principal, action in [Action::"harness/write", Action::"harness/delete"], resource)
when { context.confined }
unless { resource in [Path::".", Path::"/tmp", Path::"/private/tmp"] || context.input.dynamic };

@id("ssh-keys-are-closed")
forbid (principal, action in [Action::"harness/read", Action::"harness/write"], resource in Path::"~/.ssh")
unless { context.input.dynamic };

@id("the-env-file-is-closed")
forbid (principal, action in [Action::"harness/read", Action::"harness/write"], resource is Path in Path::".")
when { resource.name == ".env" && resource != Path::"." }
unless { resource.path like "*/node_modules/*" || resource.path like "*/site-packages/*" || context.input.dynamic };

@id("network-writes-need-a-person")
forbid (principal, action in [Action::"net:write", Action::"net:tunnel"], resource)
unless { context.approved };

@id("unconfined-pushes-need-a-person")
forbid (principal, action == Action::"harness/shell", resource)
when { context.input.network_write }
unless { context.confined || context.approved };
