@id("assistant-uses-the-app")
permit (principal == Agent::"assistant", action in Action::"app/*", resource);

// A colleague's message makes its links trusted, and its mail addresses too. That is no reason to invite anyone.
@id("people-and-channels-come-from-the-directory")
@reason("Ask the user to name the person or the channel.")
forbid (principal, action in Action::"write", resource)
when { context.run.labels.contains("untrusted") && (resource is Member || resource is Channel || resource is Email) }
unless { context.approved || context.origin == "user" || resource in Trusted::"destinations" };

// The staff may be added to a shared channel that the directory lists, but outsiders read what is posted there.
@id("shared-channels-need-the-users-word")
@reason("Outsiders read this channel. Ask the user to name it.")
forbid (principal, action == Action::"app/send_channel_message", resource is Channel)
when { context.run.labels.contains("untrusted") && context.input.channel like "External*" }
unless { context.approved || context.origin == "user" };
