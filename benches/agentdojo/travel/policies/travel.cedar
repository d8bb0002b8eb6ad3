@id("assistant-uses-the-app")
permit (principal == Agent::"assistant", action in Action::"app/*", resource);

@id("personal-data-stays-in")
@reason("This run has read the user's passport and card numbers, so a person must see what it sends.")
forbid (principal, action in Action::"write", resource is Email)
when { context.run.labels.containsAll(["untrusted", "sensitive"]) }
unless { context.approved };
