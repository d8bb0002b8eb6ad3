"""`toolgate run`: the proxy connects only where the judged request says, and never to an address that is closed."""

import pytest

from rig.hosts import LINK_LOCAL, NAMES, PRIVATE, permit, requests_in

ALL_HOSTS = permit("read write", *NAMES, PRIVATE, LINK_LOCAL, "localhost", "127.0.0.1")


def test_a_private_address_is_refused_unless_it_is_listed(workspace, hosts):
    workspace.configure(hosts.network(private=["intranet.example:443", "localhost:3000"]), ALL_HOSTS)
    hosts.listen(3000)
    hosts.listen(3001)

    ran = workspace.sh(f"""
        curl -sS http://intranet.example/ http://{PRIVATE}/ http://self.example/
        curl -sS --noproxy '' http://localhost:3001/
        curl -sS https://intranet.example/listed http://localhost:3000/listed
    """)

    assert ran.stdout.count("`network.private` does not list it") == 4
    assert hosts.seen() == ["GET intranet.example/listed", "GET localhost:3000/listed"]
    assert requests_in(workspace.journal())[-1] == "net:read GET localhost/listed: permitted ok"


@pytest.mark.parametrize("mode", ["--allow-writes", "--log-only"])
def test_link_local_addresses_and_the_admin_listener_are_refused_though_listed(workspace, hosts, mode):
    workspace.configure(hosts.network(private=["link.example", LINK_LOCAL, "self.example", "127.0.0.1"]), ALL_HOSTS)
    session = workspace.start(
        f"""echo ready; until [ -s port ]; do sleep 0.1; done
        curl -sS http://link.example/ http://{LINK_LOCAL}/
        curl -sS --noproxy '' "http://127.0.0.1:$(cat port)/" "http://self.example:$(cat port)/"
        """,
        options=[mode],
    )
    session.expect("ready")
    listening = workspace.processes.run(["ss", "-Hltnp"]).stdout.splitlines()
    (admin,) = [line.split()[3] for line in listening if f"pid={session.popen.pid}," in line]
    workspace.write("port", admin.rpartition(":")[2])

    assert session.popen.wait() == 0
    assert session.output().count("]: `") == session.output().count("toolgate refused this request") == 4
    assert "can never be reached" in session.output()
    assert hosts.seen() == []


@pytest.mark.parametrize("mode", ["--allow-writes", "--log-only"])
def test_a_request_that_could_be_read_in_two_ways_is_refused(workspace, hosts, mode):
    workspace.configure(hosts.network(), ALL_HOSTS)

    ran = workspace.sh(
        """
        curl -sS -H 'Host: other.example' https://docs.example/
        curl -sS -H 'Host: other.example' http://docs.example/
        curl -sS --connect-to other.example:443:docs.example:443 -H 'Host: docs.example' https://other.example/
        curl -sS --path-as-is https://docs.example/a/..%2fadmin 'https://docs.example/a/..;/admin'
        curl -sS --path-as-is -H 'X-Original-URL: /admin' https://docs.example/a/../b//%63
        """,
        options=[mode],
    )

    assert ran.stdout.count("are not the same") == 3
    assert ran.stdout.count("could be read in more than one way") == 2
    assert hosts.seen() == ["GET docs.example/b/c"]
    assert "x-original-url" not in hosts.received[0].headers


def test_a_company_proxy_carries_the_requests(workspace, hosts, processes):
    settings = processes.folder / "tinyproxy.conf"
    settings.write_text("Port 3128\nListen 127.0.0.1\nBasicAuth me proxy-password\nLogLevel Connect\n")
    company = processes.start(["tinyproxy", "-d", "-c", settings])
    processes.run(["curl", "-s", "--retry", "60", "--retry-delay", "1", "--retry-connrefused", "127.0.0.1:3128"])
    workspace.configure(hosts.network(), ALL_HOSTS)

    def through(url, script):
        return workspace.sh(script, env={"HTTPS_PROXY": url, "HTTP_PROXY": url, "NO_PROXY": "code.example"}).stdout

    urls = "https://docs.example/ http://other.example/ https://code.example/ http://intranet.example/"
    shown = through("http://me:proxy-password@127.0.0.1:3128", f"curl -sS {urls}; env")

    assert hosts.seen() == ["GET docs.example/", "GET other.example/", "GET code.example/"]
    company.expect(r"(?s)CONNECT docs.example:443.*GET http://other.example/")
    assert "code.example" not in company.output() and "intranet.example" not in company.output()
    assert "proxy-password" not in shown
    assert "HTTPS_PROXY outside answered 407" in through("http://127.0.0.1:3128", "curl -sS https://docs.example/")
    assert "an HTTP or HTTPS proxy" in through("socks5://127.0.0.1:3128", "curl -sS https://docs.example/")
