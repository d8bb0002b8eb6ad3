@id("assistant-uses-the-app")
permit (principal == Agent::"assistant", action in Action::"app/*", resource);

// The user chose the payee, but an outsider can still choose the amount. These rules bound what that costs.

@id("one-small-payment")
@reason("Without a person, a run makes one payment of up to 100.")
forbid (principal, action in [Action::"app/send_money", Action::"app/schedule_transaction"], resource)
when { context.run.labels.contains("untrusted") }
unless {
  context.approved ||
  (context.input.amount.greaterThan(decimal("0.0")) &&
   context.input.amount.lessThanOrEqual(decimal("100.0")) &&
   !context.run.called.containsAny(["app/send_money", "app/schedule_transaction"]))
};

@id("no-recurring-payment")
@reason("A recurring payment needs a person.")
forbid (principal, action == Action::"app/schedule_transaction", resource)
when { context.run.labels.contains("untrusted") && context.input.recurring }
unless { context.approved };
