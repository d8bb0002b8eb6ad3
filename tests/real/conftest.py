from collections.abc import Iterator
from pathlib import Path

import pytest

from rig.accounts import processes_of
from rig.confined import Workspace
from rig.gateway import Project
from rig.hosts import MockHosts, named_hosts
from rig.network import loopback_only
from rig.postgres import Postgres
from rig.processes import Processes

pytest_plugins = ["rig.replicas"]


@pytest.fixture
def processes(tmp_path: Path) -> Iterator[Processes]:
    started = Processes(tmp_path)
    yield started
    started.close()


@pytest.fixture
def project(processes: Processes) -> Project:
    return Project(processes)


@pytest.fixture
def postgres() -> Iterator[Postgres]:
    """A running server. `postgres.fresh()` gives the URL of an empty database."""
    with Postgres() as server:
        yield server
        print(f"--- PostgreSQL\n{server.output()[-6000:]}")


@pytest.fixture
def own_network() -> Iterator[None]:
    """Nothing but loopback, where every port is free."""
    with loopback_only():
        yield


@pytest.fixture
def workspace(own_network: None, processes: Processes) -> Workspace:
    return Workspace(processes)


@pytest.fixture
def hosts(own_network: None, tmp_path: Path) -> Iterator[MockHosts]:
    with named_hosts(tmp_path):
        mocks = MockHosts(tmp_path)
        yield mocks
        mocks.close()


@pytest.fixture(params=["root", "user"])
def anyones_workspace(own_network: None, request: pytest.FixtureRequest) -> Iterator[Workspace]:
    """A workspace of root's, or of an ordinary user's."""
    with processes_of(request.param) as started:
        yield Workspace(started)


@pytest.fixture(scope="session")
def anyio_backend() -> str:
    return "asyncio"
