@id("helpdesk-checks-ports-in-ams")
permit (
  principal in Group::"helpdesk",
  action in [Action::"net/get_ports", Action::"net/run_command"],
  resource in Site::"ams"
);
