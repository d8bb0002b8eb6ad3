name: Slack
commands: [slack-mcp-server]
server:
  local: false
  external: false
  labels: [sensitive, untrusted]
  resources:
    # The server also takes `#name`, which a rule on the channel's id would miss.
    channel_id: { type: Channel, pattern: "[CDGUW][A-Z0-9]+" }
groups:
  - tools: [conversations_history, conversations_replies, channels_list, channels_me, users_search, usergroups_list]
    settings: { effect: read }
  - note: These can show any channel's messages or files, so they are judged on the server.
    tools: [conversations_search_messages, conversations_unreads, attachment_get_data, saved_list]
    settings: { effect: read }
  - note: These change only what the token's own account sees.
    tools: [conversations_mark, saved_update, saved_clear_completed]
    settings: { effect: write }
  - note: Slack fetches each link to show a preview, so links are judged like the channel.
    tools: [conversations_add_message]
    settings: { effect: write, external: true, resources: { text: &links { find: links }, blocks: *links } }
  - tools: [reactions_add, reactions_remove, conversations_join, usergroups_create]
    settings: { effect: write, external: true }
  - tools: [usergroups_me]
    settings: { effect: read, write_if: [usergroup_id], resources: { usergroup_id: { type: UserGroup, optional: true } } }
  - note: Only an invitation leads back into a private channel.
    tools: [conversations_leave]
    settings: { effect: irreversible }
  - note: These replace a group's members, or the channels that its members are added to.
    tools: [usergroups_update, usergroups_users_update]
    settings: { effect: irreversible, external: true, resources: { usergroup_id: UserGroup } }
rules:
  - id: blocks-hide-no-links
    reason: Write each character of `blocks` as itself, without the escapes \u and \/.
    tools: [conversations_add_message]
    needs: blocks
    when: context.input has blocks && (context.input.blocks like "*\\u*" || context.input.blocks like "*\\/*")
    example: { channel_id: C0123456789, blocks: '["example\u002ecom"]' }
