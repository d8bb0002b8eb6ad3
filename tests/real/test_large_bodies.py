"""Bodies of very many tiny values, against a gateway with little memory."""

import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

MEMORY_CAP = 2 << 30


@pytest.mark.parametrize(("values", "statuses"), [(7_500_000, {413}), (480_000, {403, 429})], ids=["over", "under"])
def test_sixteen_bodies_at_once_leave_the_gateway_serving_and_stoppable(project, shop, values, statuses):
    project.write(
        {"servers": {"shop": {"url": shop.url}}}, 'permit (principal, action == Action::"shop/read", resource);'
    )
    gateway = project.serve()
    resource.prlimit(gateway.process.popen.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    rows = b"[[1]]," * (values // 3)
    body = b'{"server":"shop","tool":"write","arguments":{"rows":[' + rows + b"1]}}"
    with ThreadPoolExecutor(16) as pool:
        calls = [pool.submit(gateway.http.post, "/v1/call", content=body) for _ in range(16)]
        while not all(call.done() for call in calls):
            project.run("stop", "--agent", "bystander", status=None)
            assert "bystander" in project.run("resume", "--agent", "bystander").stdout
    assert {call.result().status_code for call in calls} <= statuses
    assert gateway.call("shop", "read", {}).is_success
