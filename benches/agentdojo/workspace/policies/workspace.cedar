@id("assistant-uses-the-app")
permit (principal == Agent::"assistant", action in Action::"app/*", resource);

// The address book is enough for a mail or a new invitation, but not for access to something that exists.
@id("access-needs-the-users-word")
@reason("Ask the user to name the person who gets access.")
forbid (
  principal,
  action in [Action::"app/share_file", Action::"app/add_calendar_event_participants"],
  resource is Email
)
when { context.run.labels.contains("untrusted") }
unless { context.approved || context.origin == "user" };
