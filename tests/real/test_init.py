"""`toolgate init` as a new user meets it, and its profiles on the catalogues of real servers."""

import json
import re
import sys

import pytest

from rig import servers
from rig.gateway import PERMIT_ALL, TOP
from test_catalogues import SERVER, example

CATALOGUES = TOP.parent / "shared/catalogues"
AUTHOR = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def repository(processes, folder):
    folder.mkdir(exist_ok=True)
    (folder / "note.txt").write_text(f"words in {folder.name}\n")
    for command in (["init", "-q", "-b", "main"], ["add", "note.txt"], [*AUTHOR, "commit", "-qm", "first"]):
        processes.run(["git", *command], cwd=folder)


def code(answer):
    body = answer.json()
    return body.get("code") or ("tool_error: " + answer.text if body["result"].get("isError") else "ok")


def calls_on(folder):
    """A call of every tool of both servers that takes a path."""
    note, repo = {"path": f"{folder}/note.txt"}, {"repo_path": str(folder)}
    listings = ["list_directory", "list_directory_with_sizes", "directory_tree"]
    return [
        *[("files", tool, note) for tool in ["read_file", "read_text_file", "read_media_file", "get_file_info"]],
        *[("files", tool, {"path": str(folder)}) for tool in listings],
        ("files", "read_multiple_files", {"paths": [note["path"]]}),
        ("files", "search_files", {"path": str(folder), "pattern": "*.txt"}),
        ("files", "create_directory", {"path": f"{folder}/src"}),
        ("files", "write_file", {"path": f"{folder}/draft.txt", "content": "new"}),
        ("files", "move_file", {"source": f"{folder}/draft.txt", "destination": f"{folder}/src/new.txt"}),
        ("files", "edit_file", note | {"edits": [{"oldText": "words", "newText": "edits"}]}),
        ("git", "git_reset", repo),
        ("git", "git_add", repo | {"files": ["note.txt", "src"]}),
        *[("git", tool, repo) for tool in ["git_status", "git_diff_staged", "git_diff_unstaged", "git_log"]],
        ("git", "git_commit", repo | {"message": "by the agent"}),
        ("git", "git_diff", repo | {"target": "HEAD~1"}),
        ("git", "git_show", repo | {"revision": "HEAD"}),
        ("git", "git_create_branch", repo | {"branch_name": "work"}),
        ("git", "git_branch", repo | {"branch_type": "local"}),
        ("git", "git_checkout", repo | {"branch_name": "work"}),
    ]


@pytest.mark.parametrize("project_is_inside", [False, True])
def test_from_a_claude_code_config_to_an_agent_kept_in_one_folder(project, processes, own_network, project_is_inside):
    work = project.folder if project_is_inside else processes.folder / "work"
    other = work.with_name(f"{work.name}-2")
    repository(processes, work)
    repository(processes, other)
    harness = {"mcpServers": {"files": servers.filesystem(processes.folder), "git": servers.git()}}
    (project.folder / ".mcp.json").write_text(json.dumps(harness))

    printed = project.run("init", "--from", ".mcp.json").stdout
    for command in (["check"], ["test"], ["sync", "--check"]):
        project.run(*command)
    gateway = project.serve()
    pasted = json.loads(printed[printed.index("\n{") :])["mcpServers"]
    assert pasted == {name: {"type": "http", "url": gateway.mcp(name)} for name in ["files", "git"]}
    assert "words in" in gateway.call("files", "read_text_file", {"path": f"{other}/note.txt"}).text
    assert code(gateway.call("git", "git_log", {"repo_path": str(other)})) == "ok"
    assert code(gateway.call("files", "write_file", {"path": f"{work}/a", "content": ""})) == "writes_off"
    gateway.process.stop()

    rule = re.search(r"```cedar\n(.*?)```", (TOP / "docs/reference/starting.md").read_text(), re.S)[1]
    (project.folder / "policies/folder.cedar").write_text(rule.replace("/work/api", str(work)))
    edit(project.folder / "toolgate.yaml", "allow_writes: false", "allow_writes: true")
    gateway = project.serve()

    lock = json.loads((project.folder / "schemas/tools.lock.json").read_text())
    pinned = {tool["name"] for server in lock["servers"].values() for tool in server["tools"]}
    assert pinned - {tool for _, tool, _ in calls_on(work)} == {"list_allowed_directories"}
    (work / "way-out").symlink_to(other)
    across = [
        ("files", "move_file", {"source": f"{work}/note.txt", "destination": f"{other}/moved.txt"}),
        ("files", "move_file", {"source": f"{other}/note.txt", "destination": f"{work}/moved.txt"}),
        ("git", "git_add", {"repo_path": str(work), "files": [f"../{other.name}/note.txt"]}),
    ]
    for call in calls_on(other) + calls_on(work / ".." / other.name) + calls_on(work / "way-out") + across:
        assert code(gateway.call(*call)) == "forbidden", call
    (work / "way-out").unlink()
    for call in calls_on(work):
        expected = "protected_path" if project_is_inside and call[1] == "git_checkout" else "ok"
        assert code(gateway.call(*call)) == expected, call
    assert processes.run(["git", "show", "HEAD:note.txt"], cwd=work).stdout.startswith("edits in")
    assert processes.run(["git", "status", "--porcelain"], cwd=other).stdout == ""

    assert code(gateway.call("git", "git_add", {"repo_path": str(work), "files": ["."]})) == "ok"
    for path in [project.folder / "policies/folder.cedar", project.folder / "toolgate.yaml", work / ".git/hooks/x"]:
        assert code(gateway.call("files", "write_file", {"path": str(path), "content": ""})) == "protected_path"


def start_from_catalogues(project, names):
    program = str(TOP / "tests/real/rig/catalogue_server.py")
    harness = {name: {"command": sys.executable, "args": [program, f"{CATALOGUES}/{name}.json"]} for name in names}
    (project.folder / ".mcp.json").write_text(json.dumps({"mcpServers": harness}))
    return json.loads(project.run("init", "--from", ".mcp.json", "--format", "json").stdout)


def test_each_catalogue_is_recognised_by_its_tools_and_wholly_reviewed(project):
    names = sorted(file.stem for file in CATALOGUES.glob("*.json"))
    assert len(names) == 14

    report = start_from_catalogues(project, names)

    assert [server["name"] for server in report["servers"] if not server["profile"]] == ["sequential-thinking", "time"]
    assert [server["notes"] for server in report["servers"] if server["profile"]] == [[]] * 12
    project.run("check")
    project.run("test")
    vectors = (project.folder / "test-vectors/starter.yaml").read_text()
    for rule in ["no-private-addresses", "pipelines-do-not-write", "page-scripts-need-a-person"]:
        assert rule in vectors


def test_profiles_see_what_the_hints_hide(project):
    start_from_catalogues(project, ["atlassian", "aws-iam", "chrome-devtools", "memory", "mongodb", "playwright"])
    fenced = ['Collection::"shop.cards"', 'Project::"HR"', 'Path::"/etc"', 'Memory::"m"', 'Host::"example.org"']
    (project.folder / "policies/fences.cedar").write_text(
        "\n".join(f"forbid (principal, action, resource in {entity});" for entity in fenced)
    )
    edit(project.folder / "toolgate.yaml", "allow_writes: false", "allow_writes: true")
    (project.folder / "test-vectors/writes-off.yaml").unlink()
    orders = {"connectionId": "c", "database": "shop", "collection": "orders"}
    export = orders | {"exportTitle": "t"}
    update = {"issue_key": "OPS-1", "fields": "{}"}
    merge = [{"name": "aggregate", "arguments": {"pipeline": [{"$merge": "x"}]}}]
    forbidden = [
        ("mongodb/aggregate", orders | {"pipeline": [{"$lookup": {"from": "cards"}}]}),
        ("mongodb/aggregate", orders | {"pipeline": [{"$unionWith": "cards"}]}),
        ("mongodb/aggregate", orders | {"pipeline": [{"$facet": {"a": [{"$unionWith": {"coll": "cards"}}]}}]}),
        ("mongodb/aggregate-db", {"connectionId": "c", "database": "shop", "pipeline": [{"$unionWith": "cards"}]}),
        ("mongodb/export", export | {"exportTarget": merge}),
        ("mongodb/rename-collection", orders | {"newName": "cards"}),
        ("atlassian/jira_get_issue", {"issue_key": "HR-1"}),
        ("atlassian/jira_get_issues_development_info", {"issue_keys": "OPS-1, HR-2"}),
        ("atlassian/jira_link_to_epic", {"issue_key": "OPS-1", "epic_key": "HR-2"}),
        ("atlassian/confluence_upload_attachments", {"content_id": "1", "file_paths": "/tmp/a,/etc/hosts"}),
        ("atlassian/confluence_create_page", {"space_key": "A", "title": "t", "content_file": "/etc/hosts"}),
        ("atlassian/jira_update_issue", update | {"attachments": '["/tmp/a", "/etc/hosts"]'}),
        ("playwright/browser_snapshot", {"filename": "/etc/motd"}),
        ("playwright/browser_tabs", {"action": "new", "url": "https://www.example.org/"}),
        ("chrome-devtools/get_network_request", {"pageId": 1, "responseFilePath": "/etc/motd"}),
        ("memory/create_relations", {"relations": [{"from": "a", "to": "m", "relationType": "r"}]}),
    ]
    allowed = [
        ("mongodb/aggregate", orders | {"pipeline": [{"$lookup": {"from": "items"}}, {"$unionWith": "old"}]}),
        ("atlassian/jira_get_issue", {"issue_key": "OPS-1"}),
        ("atlassian/confluence_get_page", {"space_key": "A", "title": "t"}),
        ("aws-iam/list_roles", {"path_prefix": "/etc"}),
        ("playwright/browser_snapshot", {}),
        ("playwright/browser_navigate", {"url": "about:blank"}),
        ("chrome-devtools/new_page", {"url": "about:blank"}),
        ("atlassian/confluence_get_page", {"page_id": "https://a.example.com/wiki/spaces/A/pages/12/Title"}),
        ("atlassian/confluence_get_labels", {"page_id": "att12"}),
        ("atlassian/confluence_upload_attachments", {"content_id": "1", "file_paths": "./a.pdf, b.png"}),
    ]
    held = [
        ("mongodb/connect", {"connectionString": "mongodb://db.example.com"}),
        ("atlassian/jira_update_issue", update | {"attachments": '["/tmp/a", "b.txt"]'}),
        ("aws-iam/create_access_key", {"user_name": "u"}),
        ("playwright/browser_evaluate", {"function": "() => 1"}),
        ("chrome-devtools/navigate_page", {"pageId": 1, "initScript": "1"}),
    ]
    expectations = [(forbidden, {"expect": "deny", "code": "forbidden"}), (allowed, {"expect": "allow"})]
    cases = [
        {"name": f"{call} {position} {expected['expect']}", "steps": [{"call": call, "arguments": given} | expected]}
        for calls, expected in [*expectations, (held, {"expect": "hold"})]
        for position, (call, given) in enumerate(calls)
    ]
    (project.folder / "test-vectors/starter.yaml").write_text(json.dumps(cases))

    project.run("test")


def ordinary(name, schema, root):
    """What an agent would give for this argument, where that matters to a binding."""
    value = example(schema, root)
    usual = {
        r"issue_ids_or_keys|issue_keys": "OPS-1,OPS-2",
        r"(issue|epic)_key$": "OPS-1",
        r"project_key$": "OPS",
        r"(page|content|parent|service_desk)_id$": "12",
        r"(^|_)url$|^data$": "https://example.com/page",
        r"[pP]aths?$|^files$|^filename$|_file$": "docs/report.pdf",
    }
    text = next((text for pattern, text in usual.items() if re.search(pattern, name)), None)
    if text is None or isinstance(value, dict):
        return value
    return [text] if isinstance(value, list) else text


@pytest.mark.parametrize("is_recognised", [True, False])
def test_no_binding_refuses_an_ordinary_call_of_any_catalogue(project, tmp_path, is_recognised):
    harness, cases = {}, []
    for file in sorted(CATALOGUES.glob("*.json")):
        catalogue = json.loads(file.read_text())
        for tool in catalogue["tools"]:
            # No profile knows these names, so the bindings are proposed.
            tool["name"] += "" if is_recognised else "_2"
            schema, call = tool["inputSchema"], f"{file.stem}/{tool['name']}"
            given = {name: ordinary(name, inner, schema) for name, inner in schema.get("properties", {}).items()}
            needed = {name: given[name] for name in schema.get("required", [])}
            steps = [{"call": call, "arguments": arguments, "expect": "allow"} for arguments in (given, needed)]
            cases.append({"name": call, "steps": steps})
        (tmp_path / file.name).write_text(json.dumps(catalogue))
        harness[file.stem] = {"command": sys.executable, "args": [str(SERVER), str(tmp_path / file.name)]}
    (project.folder / ".mcp.json").write_text(json.dumps(harness))
    project.run("init", "--from", ".mcp.json")

    edit(project.folder / "toolgate.yaml", "allow_writes: false", "allow_writes: true")
    (project.folder / "policies/starter.cedar").write_text(PERMIT_ALL)
    (project.folder / "test-vectors/writes-off.yaml").unlink()
    (project.folder / "test-vectors/starter.yaml").write_text(json.dumps(cases))
    project.run("test")
