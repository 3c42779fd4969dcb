"""Kafka as a facility runs it: three nodes, quotas, transactions, other people's topics, and its own logins."""

import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import numpy as np
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from harness import records
from harness.brokers import JAVA, PASSWORD, Apache, Federated, admin
from harness.daemon import COILS, COUNTS, frames, run
from harness.process import eventually, free_port
from harness.servers import Realm


def create(cluster, topic, **settings):
    client = admin(cluster.addresses)
    client.create_topics([NewTopic(topic, **settings)])[topic].result()


def test_three_nodes(tmp_path, make_daemon, endpoint):
    """One cluster serves them all, since it takes long to start."""
    cluster = Apache(tmp_path, nodes=3)
    try:
        cluster.start()
        for check in too_few_replicas, transactions, a_partition_without_a_leader, a_read_quota:
            check(cluster, make_daemon, endpoint)
    finally:
        cluster.kill()


def too_few_replicas(cluster, make_daemon, _):
    daemon = make_daemon(dict.fromkeys(["lone", "lax"], COILS | {"partitions": 1}), broker=cluster)
    create(cluster, daemon.topic("lone"), num_partitions=1, replication_factor=1)
    create(cluster, daemon.topic("lax"), num_partitions=1, replication_factor=3)
    daemon.start()
    eventually(lambda: daemon.problem("replication factor of 1, not 3") and daemon.problem("replicas is 1, not 2"))
    assert b"min.insync.replicas 1 -> 2" in run("topology", "apply", "-c", daemon.file).stdout
    left = run("topology", "plan", "-c", daemon.file).stdout.decode()
    assert ("replication factor of 1" in left, "insync" in left, "No changes" in left) == (True, False, False)
    daemon.stop()


def transactions(cluster, make_daemon, endpoint):
    topic = "events.valve.opened.lab"
    topics = {topic: {"class": "event", "naming": "subject", "partitions": 1}, "shared": COILS | {"partitions": 1}}
    subscriptions = {"hook": {"pattern": topic, "url": endpoint.url}}
    daemon = make_daemon(topics, broker=cluster, subscriptions=subscriptions).start()
    daemon.write("shared,coil_id=a value=1")
    daemon.flush()
    other = Producer({"bootstrap.servers": ",".join(cluster.addresses), "transactional.id": "other", "log_level": 0})
    other.init_transactions(60)
    for number, kept in enumerate([False, True, False, True]):
        other.begin_transaction()
        headers = {"ce_specversion": "1.0", "ce_source": "other", "ce_type": topic, "ce_id": str(number)}
        other.produce(topic, b"{}", headers=headers)
        other.flush()
        (other.commit_transaction if kept else other.abort_transaction)(60)
    eventually(lambda: "3" in endpoint.ids())
    assert endpoint.ids() == ["1", "3"]

    other.begin_transaction()
    other.produce(daemon.topic("shared"), b"never committed")
    other.flush()
    daemon.write("shared,coil_id=a value=2")
    held = daemon.run("read", "shared")
    assert (held.returncode, b"transaction open" in held.stderr) == (1, True)
    other.abort_transaction(60)
    assert daemon.values("shared") == [1, 2]
    assert (daemon.letters("shared"), daemon.tiered("shared")) == ([], [1, 2])
    assert daemon.metric("ingestd_publish_rewinds_total") == 0
    daemon.stop()


def a_partition_without_a_leader(cluster, make_daemon, _):
    daemon = make_daemon({"split": COILS | {"partitions": 2, "tier_after": "2s"}}, broker=cluster)
    create(cluster, daemon.topic("split"), num_partitions=2, replica_assignment=[[1], [2]])
    daemon.start()
    daemon.write(*(f"split,coil_id={key} value=0" for key in "abcdef"))
    daemon.flush()
    served, cut_off = (next(r.key for r in daemon.records("split") if r.partition == index) for index in (0, 1))
    cluster.nodes[1].stop()
    for value in 1, 2:
        daemon.write(f"split,coil_id={cut_off} value={value}")
        daemon.write(f"split,coil_id={served} value={value}")
    eventually(lambda: daemon.tiered("split").count(2) == 1)
    assert daemon.values("split", "--key", served) == [0, 1, 2]
    for flags in [], ["--key", cut_off]:
        failed = daemon.run("read", "split", *flags)
        assert (failed.returncode, b"no leader" in failed.stderr) == (1, True)
    eventually(lambda: daemon.problem("partition 1 has no leader"))
    cluster.start()
    daemon.published()
    daemon.flush()
    assert sorted(daemon.tiered("split")) == [0] * 6 + [1, 1, 2, 2]
    assert records.column(daemon.records("split"), "value", served) == [0, 1, 2]
    assert b"no gap" in daemon.cli("gaps")
    daemon.stop()


def a_read_quota(cluster, make_daemon, _):
    daemon = make_daemon({"counts": COUNTS | {"partitions": 1}}, {"adc": frames("a")}, broker=cluster).start()
    noise = np.random.default_rng(1).integers(-(2**15), 2**15, 8 << 20, dtype="<i2")
    daemon.send(noise.tobytes(), "adc")
    daemon.published()
    quota = ["--alter", "--add-config", f"consumer_byte_rate={1 << 20}", "--entity-type", "clients"]
    command = [*JAVA, "kafka.admin.ConfigCommand", "--bootstrap-server", cluster.addresses[0]]
    subprocess.run([*command, *quota, "--entity-name", "ingestd"], check=True, capture_output=True)
    daemon.flush()
    np.testing.assert_array_equal(daemon.tiered("counts", "counts"), noise)


class Tokens(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.asked.append(self.rfile.read(int(self.headers["Content-Length"])))
        token = jwt.encode({"sub": "daq", "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}, None, "none")
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token, "token_type": "bearer", "expires_in": 3600}).encode())


@pytest.fixture
def federated(tmp_path):
    realm = Realm(tmp_path)
    cluster = Federated(tmp_path, realm)
    try:
        realm.start()
        yield cluster.start()
    finally:
        cluster.kill()
        realm.kill()


def test_logins_with_a_ticket_or_a_token(federated, start):
    tokens = HTTPServer(("127.0.0.1", free_port()), Tokens)
    tokens.asked = []
    threading.Thread(target=tokens.serve_forever, args=[0.05], daemon=True).start()
    federated.realm.add("person", PASSWORD)
    kerberos = {"mechanism": "gssapi", "krb5_config": str(federated.realm.config)}
    oauth = {"mechanism": "oauthbearer", "token_url": f"http://127.0.0.1:{tokens.server_port}/", "scope": "kafka"}
    logins = {
        "keytab": kerberos | {"user": "daq", "keytab": federated.realm.keytab("daq")},
        "password": kerberos | {"user": f"person@{federated.realm.name}", "password": PASSWORD},
        "token": oauth | {"user": "daq", "password": PASSWORD},
    }
    brokers = [f"127.0.0.1:{federated.sasl_port}"]
    for name, login in logins.items():
        daemon = start({name: COILS}, brokers=brokers, kafka={"sasl": login})
        daemon.write(f"{name},coil_id=a value=1.5")
        daemon.published()
        assert records.column(records.consume(federated.addresses, daemon.topic(name)), "value") == [1.5]
        daemon.stop()
    tokens.shutdown()
    assert tokens.asked == [b"grant_type=client_credentials&scope=kafka"]
    refused = start({"coils": COILS}, brokers=brokers, kafka={"sasl": logins["password"] | {"password": "wrong-one"}})
    eventually(lambda: refused.problem("password"))
    assert "wrong-one" not in refused.log + refused.get("/v1/status").text
