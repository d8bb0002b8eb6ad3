// What the agents may do. The engineer whom an agent acts for needs a permit too, from that team's file.

@id("assistants-read")
permit (principal in Group::"assistants", action in Action::"read", resource is Device);

@id("change-assistants-change")
permit (principal in Group::"change-assistants", action in Action::"write", resource is Device);
