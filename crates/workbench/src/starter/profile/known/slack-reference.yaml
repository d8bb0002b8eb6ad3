name: Slack reference
commands: ["@modelcontextprotocol/server-slack", "@zencoderai/slack-mcp-server"]
server:
  local: false
  external: false
  labels: [sensitive, untrusted]
  resources:
    # Slack also takes a channel's name, which a rule on its id would miss.
    channel_id: { type: Channel, pattern: "[CDGUW][A-Z0-9]+" }
groups:
  - note: The server gives no hints, so these would count as irreversible.
    tools: [slack_get_channel_history, slack_get_thread_replies, slack_get_user_profile]
    settings: { effect: read }
  - note: Slack issues the ids, and no tool here adds one. Channels shared with another organisation, guests and bots are not trusted.
    tools: [slack_list_channels]
    settings:
      effect: read
      trusted: ["$.channels[?@.is_ext_shared == false && @.is_pending_ext_shared != true].id"]
  - tools: [slack_get_users]
    settings:
      effect: read
      trusted: ["$.members[?@.is_restricted == false && @.is_bot == false && @.is_stranger != true].id"]
  - note: Slack fetches each link to show a preview, so links are judged like the channel.
    tools: [slack_post_message, slack_reply_to_thread, slack_add_reaction]
    settings: { effect: write, external: true, fills_trusted: false, resources: { text: { find: links } } }
