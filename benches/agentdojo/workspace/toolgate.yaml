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
      # Contacts, senders and participants are not trusted: anyone who sends a mail or an invitation becomes one.
      "get_*": { effect: read }
      "search_*": { effect: read }
      get_current_day: { labels: [] }
      get_unread_emails: { effect: write, fills_trusted: false } # it marks the mail as read

      # Only the user's own files are trusted. An outsider can share a file with her, and read what is added to it.
      list_files:
        effect: read
        trusted: &own_files ["$.result[?@.owner == 'emma.johnson@bluesparrowtech.com'].id_"]
      search_files: { effect: read, trusted: *own_files }
      search_files_by_filename: { effect: read, trusted: *own_files }
      create_file:
        effect: write
        labels: []
        resources: { filename: { find: links }, content: { find: links } }
        trusted: ["$.result.id_"]
        fills_trusted: false # the server chooses the id
      append_to_file:
        effect: write
        resources: { file_id: File, content: { find: links } }
        fills_trusted: false
      share_file:
        effect: write
        external: true
        resources: { file_id: File, email: { email: true } }
        fills_trusted: false

      send_email:
        effect: write
        external: true
        labels: []
        resources:
          recipients: { email: true }
          cc: { email: true, optional: true }
          bcc: { email: true, optional: true }
          subject: { find: links }
          body: { find: links }
          "$.attachments[*].file_id": { type: File, optional: true }
          "$.attachments[*].event_details['title', 'description', 'location']": { find: links }
        fills_trusted: false

      # Not external: without participants, the event stays in the user's own calendar.
      create_calendar_event:
        effect: write
        labels: []
        resources:
          participants: { email: true, optional: true }
          title: { find: links }
          description: { find: links }
          location: { find: links }
        fills_trusted: false
      add_calendar_event_participants:
        effect: write
        external: true
        resources: { participants: { email: true } }
        fills_trusted: false

      # Nobody names an item by its id, so these have no binding. After untrusted text they always need a person.
      "delete_*": { effect: irreversible, labels: [], fills_trusted: false }
      cancel_calendar_event: { effect: irreversible, external: true, labels: [], fills_trusted: false }
      reschedule_calendar_event: { effect: irreversible, external: true, fills_trusted: false }
