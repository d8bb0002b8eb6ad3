// A run may have two of these three: private data, an outsider's text, and a way to act or to send.
// This file names no server, so it fits any project whose tools carry the two labels.

@id("rule-of-two")
@reason("This run has read both private data and text that an outsider could have written.")
forbid (principal, action in [Action::"write", Action::"external"], resource)
when { context.run.labels.containsAll(["sensitive", "untrusted"]) }
unless { context.approved };
