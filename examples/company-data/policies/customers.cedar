// The kinds are found anywhere in the result, also in the notes. A postal address has no fixed form, so it needs a path.
@id("support-sees-masked-customers")
@mask("email, card_number, $..address")
permit (
  principal in Group::"support",
  action == Action::"crm/get_customer",
  resource
);

@id("billing-sees-customers")
permit (
  principal in Group::"billing",
  action == Action::"crm/get_customer",
  resource
);
