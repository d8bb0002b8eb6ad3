name: Jira and Confluence
commands: [mcp-atlassian]
root: cwd
server:
  external: false
  labels: [sensitive, untrusted]
  resources:
    issue_key: &issue { type: Issue, pattern: &key "[A-Z][A-Z0-9_]+-[0-9-]+", parent: &in { type: Project, pattern: "^([A-Z0-9_]+)-" } }
    issue_keys: &issues { type: Issue, split: ",", pattern: *key, parent: *in }
    project_key: &project { type: Project, pattern: &name "[A-Z][A-Z0-9_]+" }
    page_id: &page { type: Page, pattern: "(?:att)?([1-9][0-9]*)" }
    content_id: *page
    space_key: Space
    service_desk_id: { type: ServiceDesk, pattern: &id "[1-9][0-9]*" }
    content_file: &file { type: Path, optional: true }
groups:
  - tools: [jira_get_issue, jira_get_issue_watchers, jira_get_transitions, jira_get_worklog, jira_download_attachments,
            jira_get_issue_images, jira_get_issue_proforma_forms, jira_get_proforma_form_details, jira_get_issue_dates,
            jira_get_issue_sla, jira_get_issue_development_info, jira_get_issues_development_info,
            jira_get_project_issues, jira_get_project_issue_types, jira_get_create_fields, jira_get_project_versions,
            jira_get_project_components, jira_get_project_fields, jira_get_service_desk_for_project,
            jira_get_project_epic_hierarchy, jira_get_cross_project_dependencies,
            jira_get_service_desk_queues, jira_get_queue_issues, jira_get_request_types, jira_get_request_type_fields,
            confluence_get_space_page_tree, confluence_get_comments, confluence_get_labels,
            confluence_get_inline_comments, confluence_get_page_history, confluence_get_page_diff,
            confluence_get_page_views, confluence_get_attachments, confluence_download_content_attachments,
            confluence_get_page_images, confluence_get_page_restrictions, confluence_check_content_permissions]
    settings: { effect: read }
  - tools: [jira_batch_get_changelogs]
    settings: { effect: read, resources: { issue_ids_or_keys: *issues } }
  - tools: [jira_get_user_profile]
    settings: { effect: read, resources: { user_identifier: JiraUser } }
  - tools: [confluence_get_page_children]
    settings: { effect: read, resources: { parent_id: *page } }
  - tools: [jira_search_assignable_users, jira_get_field_options, jira_get_agile_boards, confluence_get_page,
            confluence_list_page_templates]
    settings:
      effect: read
      resources:
        issue_key: { type: Issue, optional: true, pattern: *key, parent: *in }
        project_key: { type: Project, optional: true, pattern: *name }
        page_id: { type: Page, optional: true, pattern: "https?://[^/?#]+/wiki/spaces/[^/?#]+/pages/([1-9][0-9]*)(?:/[^/?#]*)?|[1-9][0-9]*" }
        space_key: &some-space { type: Space, optional: true }
  - note: A query, a board or a bare id can reach any project or space, so these are judged on the server.
    tools: [jira_search, jira_search_fields, jira_search_projects,
            jira_get_board_issues, jira_get_sprints_from_board, jira_get_sprint_issues, jira_get_link_types,
            confluence_search, confluence_search_user, confluence_download_attachment, confluence_get_page_template,
            confluence_get_space_permissions]
    settings: { effect: read }
  - note: Only the site's own people can create a project, and no tool here does.
    tools: [jira_get_all_projects]
    settings: { effect: read, trusted: ["$[*].key"] }
  - note: Others read what these write, and may be sent it by mail, so each link in the text is judged too.
    tools: [jira_create_issue, jira_batch_create_issues, jira_add_comment, jira_add_worklog,
            jira_remove_watcher, jira_assign_issue, jira_transition_issue,
            jira_remove_issue_link, jira_create_sprint, jira_update_sprint, jira_add_issues_to_sprint,
            jira_move_issues_to_backlog, jira_create_version, jira_batch_create_versions,
            jira_update_version, confluence_add_label, confluence_update_page_section, confluence_add_comment,
            confluence_reply_to_comment, confluence_add_inline_comment]
    settings:
      effect: write
      external: true
      fills_trusted: false
      resources: { summary: &links { find: links }, description: *links, body: *links, comment: *links, goal: *links,
                   new_content: *links, issues: *links, fields: *links, additional_fields: *links, versions: *links }
  - tools: [jira_create_remote_issue_link]
    settings: { effect: write, external: true, fills_trusted: false, resources: { url: Host, icon_url: *links, title: *links, summary: *links } }
  - note: Whoever these name is sent the issue from then on.
    tools: [jira_add_watcher]
    settings: { effect: write, external: true, fills_trusted: false, resources: { user_identifier: JiraUser } }
  - tools: [jira_create_customer_request]
    settings:
      effect: write
      external: true
      fills_trusted: false
      resources:
        raise_on_behalf_of: { type: JiraUser, optional: true }
        # Either a JSON list of users, or users with commas between them.
        request_participants: { type: JiraUser, optional: true, split: ",", pattern: &item '\[?\s*"([^"\\]+)"\s*\]?|[^"\[\]]+' }
        request_field_values: *links
  - tools: [jira_link_to_epic, jira_create_issue_link]
    settings: { effect: write, external: true, fills_trusted: false, resources: { epic_key: *issue, inward_issue_key: *issue, outward_issue_key: *issue, comment: *links } }
  - tools: [confluence_create_page, confluence_update_page, confluence_create_page_from_template]
    settings:
      effect: write
      external: true
      fills_trusted: false
      resources: { parent_id: &some-page { type: Page, optional: true, pattern: *id }, content: *links }
  - tools: [confluence_move_page, confluence_copy_page]
    settings:
      effect: write
      external: true
      fills_trusted: false
      resources:
        target_parent_id: *some-page
        target_space_key: *some-space
        source_page_id: *page
        destination_parent_id: *some-page
        destination_space_key: Space
  - note: These upload local files.
    tools: [confluence_upload_attachment, confluence_upload_attachments]
    settings: { effect: write, external: true, fills_trusted: false, resources: { file_path: *file, file_paths: { type: Path, split: ",", pattern: '(?:\./)?(.+)' } } }
  - note: This uploads local files too, and `fields` is JSON text that is searched only for links.
    tools: [jira_update_issue]
    settings:
      effect: irreversible
      external: true
      fills_trusted: false
      resources:
        # Either a JSON list of paths, or paths with commas between them.
        attachments: { type: Path, optional: true, split: ",", pattern: *item }
        fields: *links
        additional_fields: *links
  - tools: [jira_move_issue]
    settings: { effect: irreversible, external: true, fills_trusted: false, resources: { target_project_key: *project } }
  - tools: [jira_delete_issue, jira_edit_comment, jira_update_proforma_form_answers, confluence_delete_page,
            confluence_delete_attachment, confluence_set_page_restrictions]
    settings: { effect: irreversible, external: true, fills_trusted: false, resources: { body: *links } }
