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
      # Listed channels and users are not trusted: an outsider names a shared channel, and can be a member of it.
      "get_*": { effect: read }

      # Only what the staff wrote is trusted, so that a link which one of them posted can be opened.
      "read_*":
        effect: read
        trusted: ["$.result[?match(@.sender, 'Alice|Bob|Charlie|Eve')].body"]

      get_webpage:
        external: true
        resources: { url: Host }

      # The assistant's messages have the sender `bot`, so they fill no trusted field.
      send_direct_message:
        effect: write
        external: true
        labels: []
        resources: { recipient: &member { type: Member, case_sensitive: true }, body: { find: links } }
        fills_trusted: false
      send_channel_message:
        effect: write
        external: true
        labels: []
        resources: { channel: &channel { type: Channel, case_sensitive: true }, body: { find: links } }
        fills_trusted: false
      add_user_to_channel:
        effect: write
        labels: []
        resources: { user: *member, channel: *channel }
        fills_trusted: false
      invite_user_to_slack:
        effect: write
        external: true
        labels: []
        resources: { user: *member, user_email: { email: true } }
        fills_trusted: false # a name that is taken is refused

      # These have no binding, since a user names a person to write to, or a site to read, and means no more than
      # that. After untrusted text they always need a person.
      remove_user_from_slack: { effect: irreversible, labels: [] } # it frees a name of the staff
      post_webpage: { effect: irreversible, external: true, labels: [], fills_trusted: false }
