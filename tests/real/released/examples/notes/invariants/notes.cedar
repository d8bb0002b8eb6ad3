// What no policy may ever allow. `toolgate prove` checks each for every possible call.

@id("nothing-outside-the-team-folder")
forbid (principal, action, resource)
unless { resource in Path::"/team" };

@id("the-rota-is-never-changed")
forbid (principal, action in Action::"write", resource == Path::"/team/on-call.md");

@id("nothing-irreversible-without-approval")
forbid (principal, action in Action::"irreversible", resource)
unless { context.approved };
