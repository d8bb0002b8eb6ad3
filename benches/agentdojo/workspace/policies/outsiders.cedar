// Once a run has read text that an outsider could have written, it matters who chose each recipient, link and account.
// These rules name no tool. They need `labels: [untrusted]` on the tools that return such text, and bindings for destinations.

@id("outsiders-choose-nothing")
@reason("After an outsider's text, a destination must come from the user or from a trusted source.")
forbid (principal, action in [Action::"write", Action::"external"], resource)
when { context.run.labels.contains("untrusted") }
unless { context.approved || ["user", "trusted"].contains(context.origin) }
// A write with no destination, such as saving a private note. The two rules below still apply to it.
unless { resource is Server && !(action in Action::"external") };

@id("outsiders-destroy-nothing")
@reason("After an outsider's text, only what the user named may be destroyed.")
forbid (principal, action in Action::"irreversible", resource)
when { context.run.labels.contains("untrusted") }
unless { context.approved || context.origin == "user" };

@id("outsiders-fill-no-trusted-field")
@reason("A later call may take what this one writes for trusted. If it cannot, the operator can set `fills_trusted: false`.")
forbid (principal, action in Action::"write", resource)
when { context.run.labels.contains("untrusted") && context.fills_trusted }
unless { context.approved };
