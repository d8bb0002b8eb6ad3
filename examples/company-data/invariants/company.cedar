// What no team's policy may ever allow. `toolgate prove` checks each for every possible call.

@id("pay-is-never-touched")
forbid (
  principal,
  action,
  resource in Table::"public.salaries"
);

@id("card-numbers-are-never-queried")
forbid (
  principal,
  action,
  resource in Column::"public.customers.card_number"
);

@id("analysts-never-write")
forbid (
  principal in Group::"analysts",
  action in Action::"write",
  resource
);

@id("only-support-and-billing-use-the-crm")
forbid (
  principal,
  action in Action::"crm/*",
  resource
)
unless { principal in [Group::"support", Group::"billing"] };

@id("no-deploys-at-night-or-on-weekends")
forbid (
  principal,
  action in Action::"release/*",
  resource
)
when
{
  ["sat", "sun"].contains(context.local.weekday) ||
  context.local.hour < 6 ||
  context.local.hour >= 20
};
