// These hold whatever a team's file permits.

@id("only-show-commands")
@reason("The commands are `show version`, `show vlan` and `show ip route`.")
forbid (principal, action == Action::"net/run_command", resource)
unless { ["show version", "show vlan", "show ip route"].contains(context.input.command) };

@id("changes-need-a-netops-engineer")
@reason("A change is made for an engineer in netops.")
forbid (principal, action in Action::"write", resource)
unless { context has user && context.user in Group::"netops" };

@id("irreversible-needs-a-person")
@reason("A reboot cuts off everyone on the device.")
forbid (principal, action in Action::"irreversible", resource)
unless { context.approved };
