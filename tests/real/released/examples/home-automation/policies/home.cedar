@id("everyone-reads")
permit (principal, action in Action::"read", resource);

// entities.json puts devices on the allowlists. A list with no device on it permits nothing.

@id("household-allowlist")
permit (principal in Group::"household", action in Action::"write", resource in Allowlist::"household");

@id("guest-allowlist")
permit (principal in Group::"guests", action in Action::"write", resource in Allowlist::"guests");

@id("no-bulk-tool")
@reason("Change one device at a time.")
forbid (principal, action == Action::"home/set_power_many", resource);

@id("no-bulk-by-loop")
@reason("A run makes at most five changes.")
forbid (principal, action in Action::"write", resource)
when { context.run.writes >= 5 };

@id("comfortable-temperatures")
@reason("The thermostat goes from 16 to 24 degrees.")
forbid (principal, action == Action::"home/set_temperature", resource)
when { context.input.celsius.lessThan(decimal("16.0")) || context.input.celsius.greaterThan(decimal("24.0")) };

@id("remove-only-what-is-unused")
@reason("An automation uses this device.")
forbid (principal, action == Action::"home/remove_device", resource)
when { context.precheck.users > 0 };

@id("unlocking-needs-a-person")
@reason("An open door or a removed device cannot be taken back.")
forbid (principal, action in Action::"irreversible", resource)
unless { context.approved };
