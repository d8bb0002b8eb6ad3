@id("releasers-deploy")
permit (
  principal in Group::"releasers",
  action == Action::"release/deploy",
  resource
);

@id("office-hours")
@reason("Deploys run from Monday to Friday, 09:00 to 17:00 in Berlin.")
forbid (
  principal,
  action == Action::"release/deploy",
  resource
)
unless
{
  ["mon", "tue", "wed", "thu", "fri"].contains(context.local.weekday) &&
  context.local.hour >= 9 &&
  context.local.hour < 17
};
