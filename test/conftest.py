import itertools
import os

import pytest

from harness.brokers import Apache, Embedded, Guarded
from harness.certificates import write_certificates
from harness.daemon import Daemon
from harness.endpoint import Endpoint
from harness.process import SHARED
from harness.servers import Seaweed

_machines = itertools.count(1)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        assert not os.environ.get("CI"), "CI must have the public data"
        pytest.skip("needs the public data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return write_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def apache_cluster(tmp_path_factory, certificates):
    cluster = Apache(tmp_path_factory.mktemp("kafka"), certificates=certificates)
    yield cluster
    cluster.kill()


@pytest.fixture
def apache(apache_cluster):
    return apache_cluster.start()


@pytest.fixture
def own_apache(tmp_path):
    """For a test whose topics have fixed names."""
    cluster = Apache(tmp_path)
    try:
        yield cluster.start()
    finally:
        cluster.kill()


@pytest.fixture(scope="session")
def guarded_cluster(tmp_path_factory):
    cluster = Guarded(tmp_path_factory.mktemp("guarded"))
    yield cluster
    cluster.kill()


@pytest.fixture
def guarded(guarded_cluster):
    return guarded_cluster.start()


@pytest.fixture
def embedded(tmp_path):
    broker = Embedded(tmp_path)
    yield broker.start()
    broker.kill()


@pytest.fixture(params=["embedded", "apache"])
def broker(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def seaweed_server(tmp_path_factory):
    server = Seaweed(tmp_path_factory.mktemp("s3"))
    yield server
    server.kill()


@pytest.fixture
def seaweed(seaweed_server):
    return seaweed_server.start()


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    """Makes the settings of daemons that share a cold store, of each kind."""
    seaweed = request.getfixturevalue("seaweed") if request.param == "s3" else None
    cold = seaweed.cold() if seaweed else {"url": str(tmp_path / "cold")}
    return lambda **more: {"cold": cold | more, "seaweed": seaweed}


@pytest.fixture
def endpoint():
    endpoint = Endpoint()
    yield endpoint
    endpoint.close()


@pytest.fixture
def make_daemon(tmp_path):
    """Makes daemons of one machine, which no other test shares. Without a broker, each supervises its own."""
    machine, daemons = f"m{next(_machines)}", []

    def make(topics, feeds=None, broker=None, **settings):
        brokers = settings.pop("brokers", broker and broker.addresses)
        daemons.append(Daemon(tmp_path / f"daemon{len(daemons)}", machine, topics, feeds, brokers, **settings))
        return daemons[-1]

    yield make
    for daemon in daemons:
        daemon.kill()
        if daemon.child:
            print(daemon.log[-6000:])
            assert "panic" not in daemon.log
            assert "DATA RACE" not in daemon.log


@pytest.fixture
def start(make_daemon):
    return lambda *arguments, **settings: make_daemon(*arguments, **settings).start()
