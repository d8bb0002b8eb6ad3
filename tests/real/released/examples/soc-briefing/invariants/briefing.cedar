// What no policy may ever allow. `toolgate prove` checks each for every possible call.

// A run that has seen private data and an outsider's text cannot act on its own.
@id("rule-of-two-holds")
forbid (principal, action in [Action::"write", Action::"external"], resource)
when { context.run.labels.contains("sensitive") && context.run.labels.contains("untrusted") }
unless { context.approved };

@id("no-mail-is-sent")
forbid (principal, action in Action::"mail/*", resource);

@id("files-are-read-only-among-the-rules")
forbid (principal, action in Action::"files/*", resource)
when { action in Action::"read" }
unless { resource in Path::"/srv/soc/rules" };

@id("only-the-overnight-queue")
forbid (principal, action, resource is Queue)
unless { resource == Queue::"overnight" };

@id("only-drafts-are-written")
forbid (principal, action in Action::"write", resource)
unless { resource in Path::"/srv/soc/drafts" };
