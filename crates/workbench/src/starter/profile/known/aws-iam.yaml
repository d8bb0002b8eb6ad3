name: AWS IAM
commands: [iam-mcp-server]
server:
  external: false
  labels: [sensitive]
  resources:
    user_name: IamUser
    group_name: IamGroup
    role_name: IamRole
    policy_arn: IamPolicy
groups:
  - note: The server gives no hints. IAM ignores case in names and policies do not, so permit by name rather than forbid.
    tools: [list_users, list_roles, list_groups, list_policies, list_user_policies, list_role_policies, get_user,
            get_group, get_user_policy, get_role_policy, get_managed_policy_document, simulate_principal_policy]
    settings: { effect: read }
  - tools: [create_user, create_group]
    settings: { effect: write }
  - note: Access can be used before it is taken back. Taking away a policy that denies also grants it.
    tools: [create_role, create_access_key, attach_user_policy, attach_group_policy, add_user_to_group,
            put_user_policy, put_role_policy, detach_user_policy, detach_group_policy, remove_user_from_group]
    settings: { effect: irreversible }
  - tools: [delete_user, delete_group, delete_access_key, delete_user_policy, delete_role_policy]
    settings: { effect: irreversible }
