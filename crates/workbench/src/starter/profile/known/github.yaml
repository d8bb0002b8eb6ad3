name: GitHub
commands: [github/github-mcp-server, github-mcp-server stdio, api.githubcopilot.com/mcp]
server:
  # A `path` is one in a repository.
  local: false
  external: false
  labels: [sensitive, untrusted]
  resources:
    # Both parts go into a URL, where `api?x` and `%61pi` would be other spellings of `api`.
    repo: &repo
      type: Repo
      pattern: '(\.?[A-Za-z0-9_-][A-Za-z0-9._-]*?)(?:\.git)?'
      template: "{owner}/{value}"
      parent: { type: Owner, pattern: "^([A-Za-z0-9_-]+)/" }
groups:
  - tools: [actions_get, actions_list, find_duplicate, get_code_quality_finding, get_code_scanning_alert, get_commit,
            get_dependabot_alert, get_discussion, get_discussion_comments, get_file_blame, get_file_contents,
            get_job_logs, get_label, get_latest_release, get_release_by_tag, get_repository_tree, get_tag,
            issue_dependency_read, issue_read, list_branches, list_code_scanning_alerts, list_commits,
            list_dependabot_alerts, list_issues, list_label, list_pull_requests, list_releases,
            list_repository_collaborators, list_repository_security_advisories, list_tags, pull_request_read,
            get_secret_scanning_alert, list_secret_scanning_alerts]
    settings: { effect: read }
  - tools: [list_discussion_categories, list_discussions, list_issue_fields, list_issue_types, list_notifications, ui_get]
    settings: { effect: read, resources: { repo: &some-repo { <<: *repo, optional: true } } }
  - tools: [get_team_members, list_org_repository_security_advisories]
    settings: { effect: read, resources: { org: &owner { type: Owner, pattern: "[A-Za-z0-9_-]+" } } }
  - tools: [projects_list, get_copilot_space]
    settings: { effect: read, resources: { owner: *owner } }
  - tools: [projects_get]
    settings: { effect: read, resources: { owner: { <<: *owner, optional: true } } }
  - tools: [get_me]
    settings: { effect: read, labels: [] }
  - note: A query or a bare id can reach any repository. Repo::"*" stands for one that is not known.
    tools: [search_code, search_commits, search_repositories]
    settings: { effect: read, resources: { $.query: &any { type: Repo, template: "*" } } }
  - tools: [search_issues, search_pull_requests]
    settings: { effect: read, resources: { $.query: *any, repo: *some-repo } }
  - tools: [search_orgs, search_users, get_teams, get_gist, list_gists, get_notification_details,
            list_starred_repositories, get_global_security_advisory, list_global_security_advisories,
            list_copilot_spaces, github_support_docs_search]
    settings: { effect: read }
  - note: These change only what the token's own account sees.
    tools: [dismiss_notification, manage_notification_subscription, manage_repository_notification_subscription]
    settings: { effect: write }
  - tools: [mark_all_notifications_read]
    settings: { effect: write, resources: { repo: *some-repo } }
  - note: Others read what these write, so each link in the text is judged too.
    tools: [add_comment_to_pending_review, add_issue_comment, add_pull_request_review_comment,
            add_reply_to_pull_request_comment, create_issue, create_pull_request, create_pull_request_review,
            issue_write, submit_pending_pull_request_review, update_issue_body, update_issue_title,
            update_pull_request, update_pull_request_body, update_pull_request_title]
    settings: { effect: write, external: true, resources: { title: &links { find: links }, body: *links } }
  - tools: [pull_request_review_write]
    settings: { effect: write, external: true, resources: { body: *links, threadId: &maybe-any { <<: *any, optional: true } } }
  - tools: [resolve_review_thread, unresolve_review_thread]
    settings: { effect: write, external: true, resources: { $.threadID: *any } }
  - tools: [add_issue_comment_reaction, add_issue_reaction, add_pull_request_review_comment_reaction, add_sub_issue,
            delete_pending_pull_request_review, remove_sub_issue, reprioritize_sub_issue, request_copilot_review,
            request_pull_request_reviewers, set_issue_fields, star_repository, sub_issue_write, unstar_repository,
            update_issue_assignees, update_issue_labels, update_issue_milestone, update_issue_state, update_issue_type,
            update_pull_request_draft_state, update_pull_request_state]
    settings: { effect: write, external: true }
  - tools: [issue_dependency_write]
    settings: { effect: write, external: true, resources: { related_owner: *maybe-any, related_repo: *maybe-any } }
  - note: Git keeps what these replace. A commit can start the repository's workflows.
    tools: [create_branch, create_or_update_file, push_files, delete_file, update_pull_request_branch]
    settings: { effect: write, external: true }
  - note: These are judged on the new repository too.
    tools: [fork_repository]
    settings:
      effect: write
      external: true
      resources: { organization: { <<: *some-repo, pattern: "[A-Za-z0-9_-]+", template: "{value}/{repo}" } }
  - tools: [create_repository]
    settings:
      effect: write
      external: true
      resources: { organization: { <<: *some-repo, pattern: "[A-Za-z0-9_-]+", template: "{value}/{name}" } }
  - note: Anyone who has its URL can read a gist, even a secret one.
    tools: [create_gist, update_gist]
    settings: { effect: irreversible, external: true }
  - note: These run workflows, or hand a task to another agent whose calls are not judged.
    tools: [actions_run_trigger, assign_copilot_to_issue, assign_copilot_to_issue_with_intent,
            create_pull_request_with_copilot]
    settings: { effect: irreversible, external: true }
  - tools: [merge_pull_request, delete_repository]
    settings: { effect: irreversible, external: true }
  - note: One `method` of each of these deletes.
    tools: [label_write]
    settings: { effect: irreversible, external: true }
  - tools: [discussion_comment_write]
    settings: { effect: irreversible, external: true, resources: { repo: *some-repo, commentNodeID: *maybe-any, body: *links } }
  - tools: [projects_write]
    settings: { effect: irreversible, external: true, resources: { owner: *owner, body: *links } }
