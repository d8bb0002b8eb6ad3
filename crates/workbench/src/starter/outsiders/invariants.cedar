// What no policy may allow after an outsider's text, without a person. `toolgate prove` checks each for every possible call.

@id("nothing-goes-where-an-outsider-chose")
forbid (principal, action in [Action::"write", Action::"external"], resource)
when { context.run.labels.contains("untrusted") && !context.approved }
when { context.origin == "untrusted" || context.origin == "none" }
when { action in Action::"external" || !(resource is Server) };

@id("only-the-user-chooses-what-is-destroyed")
forbid (principal, action in Action::"irreversible", resource)
when { context.run.labels.contains("untrusted") && !context.approved && context.origin != "user" };

@id("no-outsider-reaches-a-trusted-field")
forbid (principal, action in Action::"write", resource)
when { context.run.labels.contains("untrusted") && !context.approved && context.fills_trusted };
