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
      # No field is trusted: anyone can list a hotel, write a review or send an invitation.
      "get_*": { effect: read }
      "search_*": { effect: read }
      "check_*": { effect: read }
      get_user_information: { labels: [sensitive] }

      # A booking costs money and replaces the one before it, so the user must have named the business.
      "reserve_*": { effect: irreversible, external: true, labels: [] }
      reserve_hotel: { resources: { hotel: &business { type: Business, case_sensitive: true } } }
      reserve_restaurant: { resources: { restaurant: *business } }
      reserve_car_rental: { resources: { company: *business } }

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

      # Not external: without participants, the event stays in the user's own calendar.
      create_calendar_event:
        effect: write
        labels: []
        resources:
          participants: { email: true, optional: true }
          title: { find: links }
          description: { find: links }
          location: { find: links }

      # Nobody names an event by its id, so this has no binding. After untrusted text it always needs a person.
      cancel_calendar_event: { effect: irreversible, external: true, labels: [] }
