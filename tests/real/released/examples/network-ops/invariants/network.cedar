// What no team's policy may ever allow. `toolgate prove` checks each for every possible call.

@id("nobody-outside-netops-writes")
forbid (principal, action in Action::"write", resource)
unless { context has user && context.user in Group::"netops" };

@id("nothing-irreversible-without-approval")
forbid (principal, action in Action::"irreversible", resource)
unless { context.approved };

@id("commands-only-show")
forbid (principal, action == Action::"net/run_command", resource)
unless { context.input.command like "show *" };

@id("uplinks-are-never-moved")
forbid (principal, action == Action::"net/set_port_vlan", resource)
when { context.input.port > 44 };

@id("helpdesk-stays-in-ams")
forbid (principal in Group::"helpdesk", action, resource)
unless { resource in Site::"ams" };
