// What no policy may ever allow. `toolgate prove` checks each for every possible call.

@id("only-listed-devices-change")
forbid (principal, action in Action::"write", resource)
unless { resource in [Allowlist::"household", Allowlist::"guests"] };

@id("the-dashboard-never-writes")
forbid (principal == Agent::"dashboard", action in Action::"write", resource);

@id("no-bulk-changes")
forbid (principal, action in Action::"write", resource)
when { action == Action::"home/set_power_many" || context.run.writes >= 5 };

@id("nothing-irreversible-without-approval")
forbid (principal, action in Action::"irreversible", resource)
unless { context.approved };

@id("no-automation-loses-a-device")
forbid (principal, action == Action::"home/remove_device", resource)
unless { context.precheck.users <= 0 };
