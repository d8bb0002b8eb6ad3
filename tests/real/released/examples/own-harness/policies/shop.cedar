@id("support-finds-orders")
permit (principal == Agent::"support", action == Action::"shop/find_order", resource);

@id("support-refunds-what-it-found")
@reason("Find the order before you refund it.")
permit (principal == Agent::"support", action == Action::"shop/refund", resource)
when { context.run.seen.orders.contains(context.input.order) };
