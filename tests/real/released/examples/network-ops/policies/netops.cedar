@id("netops-reads-everything")
permit (principal in Group::"netops", action in Action::"read", resource is Device);

@id("netops-moves-access-ports")
@reason("Ports 1 to 44 can be put in VLANs 100 to 199. The other ports are uplinks.")
permit (principal in Group::"netops", action == Action::"net/set_port_vlan", resource is Device)
when { context.input.port <= 44 && context.input.vlan >= 100 && context.input.vlan <= 199 };

@id("netops-reboots")
permit (principal in Group::"netops", action == Action::"net/reboot", resource is Device);
