// With no `agents` in the config, every caller is Agent::"local".

@id("team-notes")
permit (principal, action in Action::"notes/*", resource in Path::"/team");

@id("on-call-is-read-only")
@reason("The on-call rota is changed by people.")
forbid (principal, action in Action::"write", resource == Path::"/team/on-call.md");

@id("deleting-needs-a-person")
@reason("A deleted note cannot be brought back.")
forbid (principal, action in Action::"irreversible", resource)
unless { context.approved };
