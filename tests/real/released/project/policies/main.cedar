@id("all")
permit (principal, action, resource);

@id("no-payment-after-browsing")
forbid (principal, action == Action::"shop/pay", resource)
when { context.run.labels.contains("untrusted") };

@id("unknown-orders-need-a-person")
forbid (principal, action == Action::"shop/pay", resource)
unless { context.approved || context.run.seen.orders.contains(context.precheck.order) };

@id("changes-need-a-person")
forbid (principal == Agent::"coder", action in Action::"write", resource)
unless { context.approved };
