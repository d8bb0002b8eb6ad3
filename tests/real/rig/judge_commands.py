"""Asks the gateway at TOOLGATE_URL about each command in a file, as the hook does, and prints its refusals as JSON.

No command is executed. It needs only the standard library, since it also runs in the sandbox.
"""

import http.client
import json
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit


def main() -> None:
    gateway = http.client.HTTPConnection(urlsplit(os.environ["TOOLGATE_URL"]).netloc)
    workspace, home = str(Path.cwd()), os.environ["HOME"]
    headers = {"Content-Type": "application/json", "Toolgate-Workspace": workspace, "Toolgate-Home": home}
    refusals = []
    for number, line in enumerate(json.loads(Path(sys.argv[1]).read_text())):
        arguments = {"command": line["command"], "cwd": line.get("cwd", workspace), "home": home}
        event = {"phase": "before", "session": "s", "id": str(number), "tool": "shell", "arguments": arguments}
        gateway.request("POST", "/v1/hook", json.dumps(event | {"wait_ms": 0}), headers)
        answer = json.load(gateway.getresponse())
        refusals.append(None if answer["decision"] else answer["context"]["message"])
    print(json.dumps(refusals))


if __name__ == "__main__":
    main()
