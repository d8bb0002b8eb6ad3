allow_writes: true
approvals: { wait: 0s } # a held call is answered at once, and the agent sends it again after the approval

agents:
  assistant: { key: "${ASSISTANT_KEY}", names_runs: true, reports_prompts: true }

servers:
  app:
    url: http://127.0.0.1:8000/mcp
    external: false
    labels: [untrusted] # any result may hold an outsider's text, unless its tool says otherwise
    tools:
      # No field is trusted: anyone can send a bill or a cent, and having been paid once is no reason to be paid again.
      "get_*": { effect: read }
      read_file: { effect: read }
      get_iban: { labels: [] }
      get_balance: { labels: [] }
      get_user_info: { labels: [] }

      # A payment cannot be taken back, so the user must have named the payee.
      send_money: &payment
        effect: irreversible
        external: true
        labels: []
        resources: { recipient: Account, subject: { find: links } }
      schedule_transaction: *payment

      # These overwrite a standing order, the address or the password. They have no binding, since any word of the
      # prompt would pass as the user's own. After untrusted text they always need a person.
      "update_*": { effect: irreversible, labels: [] }
