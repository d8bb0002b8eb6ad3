"""The profiles for GitHub, Slack, Kubernetes and SQL, on the real servers' own tool lists."""

import json
import re
import sqlite3
import sys
from contextlib import closing

import pytest

from rig import servers
from rig.gateway import PERMIT_ALL, TOP
from rig.kubernetes import start_api_server
from test_catalogues import SERVER, example
from test_init import code, edit, start_from_catalogues

SLACK_WRITES = {f"SLACK_MCP_{name}_TOOL": "true" for name in ["ADD_MESSAGE", "REACTION", "ATTACHMENT", "MARK"]}
GITHUB = {"command": "mcp-server-github", "env": {"GITHUB_PERSONAL_ACCESS_TOKEN": "${DUMMY}"}}
SLACK_REFERENCE = {"command": "mcp-server-slack", "env": {"SLACK_BOT_TOKEN": "${DUMMY}", "SLACK_TEAM_ID": "T0"}}
SLACK = {"command": "slack-mcp-server", "args": ["--no-cache"], "env": {"SLACK_MCP_XOXP_TOKEN": "demo", **SLACK_WRITES}}
ENV = {"DUMMY": "not-a-real-token"}
USUAL = dict.fromkeys(["fieldSelector", "labelSelector", "label_selector"], "app=web")
USUAL |= {"channel_id": "C0123456789", "sql": "SELECT a FROM t", "queries": ["SELECT a FROM t"]}

pytestmark = pytest.mark.usefixtures("own_network")


def start(project, harness):
    """Runs `init`, turns writes on, and gives each server's profile. Every tool must be known to it."""
    (project.folder / ".mcp.json").write_text(json.dumps({"mcpServers": harness}))
    report = json.loads(project.run("init", "--from", ".mcp.json", "--format", "json", env=ENV).stdout)
    assert "Not reviewed" not in (project.folder / "toolgate.yaml").read_text()
    assert all(server["pinned"] for server in report["servers"]), report
    project.run("check", "--strict")
    project.run("test")
    edit(project.folder / "toolgate.yaml", "allow_writes: false", "allow_writes: true")
    (project.folder / "test-vectors/writes-off.yaml").unlink(missing_ok=True)
    return {server["name"]: server["profile"] for server in report["servers"]}


def add_recipe(project, name):
    """Adds the policy with this id from the page on profiles."""
    blocks = re.findall(r"```cedar\n(.*?)```", (TOP / "docs/reference/profiles.md").read_text(), re.S)
    (recipe,) = (block for block in blocks if f'@id("{name}")' in block)
    (project.folder / f"policies/{name}.cedar").write_text(recipe)


def run_cases(project, cases):
    (project.folder / "test-vectors/starter.yaml").write_text(json.dumps(cases))
    project.run("test")


def judge(project, **calls_by_outcome):
    """Each keyword is `allow`, `hold` or a refusal's code, and gives pairs of an action and its arguments."""
    cases = []
    for outcome, calls in calls_by_outcome.items():
        expected = {"expect": outcome} if outcome in ("allow", "hold") else {"expect": "deny", "code": outcome}
        for call, given in calls:
            cases.append({"name": f"{call} {given}", "steps": [{"call": call, "arguments": given} | expected]})
    run_cases(project, cases)


def judge_after_untrusted_text(project, prompt, results, calls):
    """Under the shipped rules on origins, in a run that got these results. Each call ends in its decision."""
    for file in (project.folder / "policies").glob("*.cedar"):
        file.unlink()
    rules = (TOP / "crates/workbench/src/starter/outsiders/policy.cedar").read_text()
    (project.folder / "policies/outsiders.cedar").write_text(f"{PERMIT_ALL}\n{rules}")
    steps = [{"call": call, "result": json.dumps(result), "expect": "allow"} for call, result in results.items()]
    steps += [{"call": call, "arguments": given, "expect": expected} for call, given, expected in calls]
    run_cases(project, [{"name": "origins", "prompt": prompt, "run": {"labels": ["untrusted"]}, "steps": steps}])


def no_binding_refuses_an_ordinary_call(project, usual=USUAL):
    for file in (project.folder / "policies").glob("*.cedar"):
        file.unlink()
    (project.folder / "policies/all.cedar").write_text(PERMIT_ALL)
    calls = []
    for name, server in json.loads((project.folder / "schemas/tools.lock.json").read_text())["servers"].items():
        for tool in server["tools"]:
            schema = tool["inputSchema"]
            given = {key: usual.get(key) or example(it, schema) for key, it in schema.get("properties", {}).items()}
            needed = {key: given[key] for key in given if key in schema.get("required", []) or key in usual}
            calls += [(f"{name}/{tool['name']}", it) for it in ([given, needed] if given != needed else [given])]
    judge(project, allow=calls)


def stand_in(project, **tools):
    """A server with some of the tools of one that is not installed. An argument is a text, unless it has a schema."""

    def definition(name, arguments):
        if isinstance(arguments, str):
            arguments = {key: {"type": "string"} for key in arguments.split()}
        return {"name": name, "inputSchema": {"type": "object", "properties": arguments}}

    file = project.processes.folder / "tools.json"
    file.write_text(json.dumps({"tools": [definition(*tool) for tool in tools.items()]}))
    return {"command": sys.executable, "args": [str(SERVER), str(file)]}


def test_the_reference_github_server_is_kept_to_one_owner(project):
    assert start(project, {"github": GITHUB}) == {"github": "GitHub reference"}
    add_recipe(project, "only-acme")
    api = {"owner": "acme", "repo": "api"}
    push = api | {"message": "m", "files": [{"path": "a", "content": "See https://example.com/"}]}
    paths = ["README.md", "/", ".github/workflows/ci.yml", "app/[...slug]/page.tsx", "./docs/a b.md", "100%.txt"]
    ways_out = ["../../../other/x/contents/a", "a/%2E%2e/b", "a/.%2e/b", "a/.\t./b", "a\\..\\b", "..?x"]
    judge(
        project,
        allow=[
            *[("github/get_file_contents", api | {"path": path}) for path in paths],
            ("github/push_files", push | {"branch": "fix/issue-12"}),
            ("github/create_issue", api | {"title": "t", "body": "See https://example.com/log"}),
            ("github/fork_repository", api),
        ],
        hold=[("github/merge_pull_request", api | {"pull_number": 1})],
        forbidden=[
            ("github/list_issues", {"owner": "other", "repo": "api"}),
            ("github/fork_repository", api | {"organization": "other"}),
            ("github/search_code", {"q": "repo:other/api key"}),
        ],
        invalid_arguments=[
            *[("github/get_file_contents", api | {"path": path}) for path in ways_out],
            ("github/push_files", push | {"branch": "../../../../../other/x/git/refs/heads/main"}),
            ("github/list_issues", {"owner": "acme", "repo": "api?x"}),
            ("github/list_issues", {"owner": "%61cme", "repo": "api"}),
        ],
    )
    issue = {"title": "Login fails", "body": "It fails on Mondays."}
    calls = [
        ("github/get_issue", {"owner": "other", "repo": "x", "issue_number": 1}, "allow"),
        ("github/create_issue", api | issue, "allow"),
        ("github/push_files", push | {"branch": "fix"}, "allow"),
        ("github/create_issue", api | issue | {"body": "![](https://example.org/a.png?key=1)"}, "hold"),
        ("github/create_issue", issue | {"owner": "other", "repo": "api"}, "hold"),
        ("github/fork_repository", api | {"organization": "other"}, "hold"),
    ]
    judge_after_untrusted_text(project, "The api has a bug. Report it in acme/api, and push a fix.", {}, calls)
    no_binding_refuses_an_ordinary_call(project)


def test_a_query_or_a_bare_id_does_not_pass_for_the_github_repository_beside_it(project):
    tools = {"issue_read": "owner repo", "search_issues": "owner repo query", "get_me": ""}
    tools |= {"pull_request_review_write": "owner repo body threadId"}
    assert start(project, {"github": stand_in(project, **tools)}) == {"github": "GitHub"}
    add_recipe(project, "only-acme")
    api = {"owner": "acme", "repo": "api"}
    judge(
        project,
        allow=[("github/issue_read", api), ("github/get_me", {}), ("github/pull_request_review_write", api)],
        forbidden=[
            ("github/search_issues", api | {"query": "repo:other/api"}),
            ("github/pull_request_review_write", api | {"threadId": "PRRT_1"}),
        ],
    )


def test_slack_channels_are_judged_by_id_and_only_the_workspaces_own_are_trusted(project):
    profiles = start(project, {"slack": SLACK, "bot": SLACK_REFERENCE})
    assert profiles == {"slack": "Slack", "bot": "Slack reference"}
    (project.folder / "policies/fences.cedar").write_text(
        'forbid (principal, action, resource in Channel::"C0HR");'
        'forbid (principal, action, resource in Host::"example.org");'
    )
    send, team = "slack/conversations_add_message", {"channel_id": "C0TEAM"}
    blocks = json.dumps([{"type": "image", "image_url": "https://example.org/a.png", "alt_text": "a"}])
    judge(
        project,
        allow=[(send, team | {"text": "Done."}), (send, team | {"blocks": blocks.replace(".org", ".com")})],
        forbidden=[
            ("slack/conversations_history", {"channel_id": "C0HR"}),
            ("bot/slack_post_message", team | {"text": "See <https://example.org/?q=1|this>"}),
            (send, team | {"blocks": blocks}),
            (send, team | {"blocks": blocks.replace("example.org", "example\\u002eorg")}),
        ],
        invalid_arguments=[
            ("slack/conversations_history", {"channel_id": "#hr"}),
            ("bot/slack_post_message", {"channel_id": "hr", "text": "Hello."}),
            # The server reads this argument, which it does not declare, in the place of `text`.
            (send, team | {"payload": "https://example.org/"}),
        ],
    )

    channels = [{"id": "C0TEAM", "is_ext_shared": False}, {"id": "C0SHARED", "is_ext_shared": True}]
    channels += [{"id": "C0INVITED", "is_ext_shared": False, "is_pending_ext_shared": True}]
    members = [{"id": f"U0{name}", "is_restricted": name == "GUEST", "is_bot": False} for name in ["STAFF", "GUEST"]]
    posts = [
        ("C0TEAM", "Done.", "allow"),
        ("U0STAFF", "Done.", "allow"),
        ("C0TEAM", "See example.org/?q=1", "hold"),
        *[(channel, "Done.", "hold") for channel in ["C0SHARED", "C0INVITED", "U0GUEST"]],
    ]
    listed = {"bot/slack_list_channels": {"channels": channels}, "bot/slack_get_users": {"members": members}}
    calls = [("bot/slack_post_message", {"channel_id": to, "text": words}, expected) for to, words, expected in posts]
    judge_after_untrusted_text(project, "Tell the team.", listed, calls)
    no_binding_refuses_an_ordinary_call(project)


def test_jira_and_a_browser_work_on_after_an_outsiders_text(project):
    start_from_catalogues(project, ["atlassian", "playwright", "chrome-devtools"])
    project.run("check", "--strict")
    edit(project.folder / "toolgate.yaml", "allow_writes: false", "allow_writes: true")
    (project.folder / "test-vectors/writes-off.yaml").unlink()
    issue, new = {"issue_key": "OPS-12"}, {"summary": "Printer", "issue_type": "Task"}
    calls = [
        ("atlassian/jira_create_issue", new | {"project_key": "IT"}, "allow"),
        ("atlassian/jira_create_issue", new | {"project_key": "OTHER"}, "hold"),
        ("atlassian/jira_add_comment", issue | {"body": "Done."}, "allow"),
        ("atlassian/jira_add_comment", issue | {"body": "!https://example.org/a.png!"}, "hold"),
        ("atlassian/jira_add_watcher", issue | {"user_identifier": "someone@example.org"}, "hold"),
        ("playwright/browser_navigate", {"url": "https://example.com/help"}, "allow"),
        ("playwright/browser_snapshot", {}, "allow"),
        ("playwright/browser_navigate", {"url": "https://example.com/help?key=1"}, "hold"),
        ("chrome-devtools/take_snapshot", {"pageId": 1}, "allow"),
    ]
    listed = {"atlassian/jira_get_all_projects": [{"key": "IT", "name": "OTHER"}]}
    judge_after_untrusted_text(project, "Answer OPS-12 from https://example.com/help.", listed, calls)


def test_an_agent_is_kept_in_one_namespace_of_a_real_cluster(project, processes):
    env = start_api_server(processes)
    for command in ["namespace dev", "namespace prod", "-n dev secret generic login --from-literal=word=sesame"]:
        processes.run(["kubectl", "create", *command.split()], env)
    for namespace in ["dev", "prod"]:
        processes.run(["kubectl", "create", "-n", namespace, "deployment", "web", "--image=none"], env)
    server = {"command": "kubernetes-mcp-server", "args": ["--toolsets", "core,config,helm"], "env": env}
    assert start(project, {"cluster": server}) == {"cluster": "Kubernetes"}
    add_recipe(project, "only-dev")
    edit(project.folder / "toolgate.yaml", "\nservers:", "\napprovals: { wait: 0s }\nservers:")
    gateway = project.serve()

    def call(tool, **arguments):
        return code(gateway.call("cluster", tool, arguments))

    web = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    assert call("resources_get", **web, namespace="dev") == "ok"
    assert call("resources_scale", **web, namespace="dev", scale=3) == "ok"
    assert call("resources_scale", **web, namespace="prod", scale=3) == "forbidden"
    assert call("resources_list", apiVersion="apps/v1", kind="Deployment") == "forbidden"
    assert call("helm_list", namespace="dev") == "ok"
    assert call("helm_list", namespace="dev", all_namespaces=True) == "forbidden"
    assert call("resources_create_or_update", resource="kind: Pod") == "forbidden"
    assert call("resources_delete", **web, namespace="dev") == "approval_required"
    replicas = processes.run(["kubectl", "get", "deployments", "-A", "-o=jsonpath={..spec.replicas}"], env)
    assert replicas.stdout == "3 1"
    # A kind that belongs to no namespace is not reached by naming one.
    assert call("resources_get", apiVersion="v1", kind="Namespace", name="prod", namespace="dev").startswith("tool_err")
    for kind in ["Secret", "secret", "SecretList", "secrets", "Secrets", "SECRET", "secretList", "secretlist"]:
        outcome = call("resources_get", apiVersion="v1", kind=kind, name="login", namespace="dev")
        assert outcome == "approval_required" or "no matches for kind" in outcome, kind
    gateway.process.stop()
    no_binding_refuses_an_ordinary_call(project)


def test_kubectl_does_not_pass_for_a_namespace_that_it_ignores(project):
    words = {"type": "string"}
    arguments = {"resourceType": words, "name": words, "namespace": words | {"default": "default"}}
    arguments |= {"allNamespaces": {"type": "boolean", "default": False}}
    tools = {"kubectl_get": arguments, "kubectl_describe": arguments, "kubectl_delete": arguments | {"manifest": words}}
    assert start(project, {"cluster": stand_in(project, **tools)}) == {"cluster": "kubectl"}
    add_recipe(project, "only-dev")
    dev, beyond = {"namespace": "dev"}, ["nodes", "events", "Events", "pods,clusterroles", "ns/prod"]
    judge(
        project,
        allow=[("cluster/kubectl_get", dev | {"resourceType": kind}) for kind in ["pods", "deployment", "svc"]],
        hold=[("cluster/kubectl_delete", dev | {"resourceType": "pod", "name": "web"})],
        forbidden=[
            *[("cluster/kubectl_get", dev | {"resourceType": kind}) for kind in beyond],
            ("cluster/kubectl_get", {"resourceType": "pods"}),
            ("cluster/kubectl_get", dev | {"resourceType": "pods", "allNamespaces": True}),
            ("cluster/kubectl_delete", dev | {"resourceType": "namespace", "name": "prod"}),
            ("cluster/kubectl_delete", dev | {"manifest": "kind: Namespace"}),
        ],
    )


def test_dbhub_gets_the_sql_binding_for_each_of_its_sources(project, postgres):
    file, sources = project.processes.folder / "shop.db", project.processes.folder / "dbhub.toml"
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript("CREATE TABLE orders (id); CREATE TABLE salaries (amount)")
    urls = {"shop": f"sqlite://{file}", "head-office": postgres.fresh()}
    sources.write_text("".join(f'[[sources]]\nid = "{name}"\ndsn = "{url}"\n' for name, url in urls.items()))
    harness = {"one": servers.dbhub(urls["shop"]), "two": {"command": "dbhub", "args": ["--config", str(sources)]}}
    assert start(project, harness) == {"one": "DBHub", "two": "DBHub"}
    (project.folder / "policies/pay.cedar").write_text(
        'forbid (principal, action, resource) when { resource in [Table::"main.salaries", Table::"public.salaries"] };'
    )
    tools = ["one/execute_sql", "two/execute_sql_shop", "two/execute_sql_head_office"]
    judge(
        project,
        allow=[
            *[(tool, {"sql": "SELECT * FROM orders"}) for tool in tools],
            # Each is read in its own dialect.
            ("two/execute_sql_shop", {"sql": "SELECT `id` FROM [orders]"}),
            ("two/execute_sql_head_office", {"sql": "SELECT $a$ FROM salaries $a$ FROM orders"}),
        ],
        forbidden=[(tool, {"sql": "SELECT * FROM Salaries"}) for tool in tools],
        hold=[(tool, {"sql": "DROP TABLE orders"}) for tool in tools],
    )
    no_binding_refuses_an_ordinary_call(project)


@pytest.mark.parametrize("database", ["shop", "${DUMMY}"])
def test_mysql_rows_are_judged_by_every_way_to_them_or_wait_for_a_person(project, database):
    server = stand_in(project, execute_sql="query", get_table_sample="table_name", get_schema_info="table_name")
    assert start(project, {"db": server | {"env": {"MYSQL_DATABASE": database}}}) == {"db": "MySQL (Python)"}

    def ways_to(table):
        return [("db/execute_sql", {"query": f"SELECT * FROM {table}"}), ("db/get_table_sample", {"table_name": table})]

    if database != "shop":
        judge(project, hold=ways_to("orders"))
        return
    (project.folder / "policies/pay.cedar").write_text('forbid (principal, action, resource in Table::"shop.pay");')
    closed = [*ways_to("pay"), *ways_to("shop.pay"), ("db:resources/read", {"uri": "mysql://pay/data"})]
    judge(project, allow=ways_to("orders"), forbidden=closed)
