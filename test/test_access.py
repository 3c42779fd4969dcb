"""Every role, class and operation on a Kafka that enforces ACLs."""

import json

import pytest
from confluent_kafka import (
    OFFSET_END,
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from harness.brokers import ROLES
from harness.daemon import COILS, PLUG, run
from harness.gate import BODY, CHAINED, Gate
from harness.process import eventually

EVENT = "events.cryostat.cooled"
TOPICS = {"coils": COILS, "plug": PLUG, EVENT: {"class": "event", "naming": "subject"}} | CHAINED
OWN = "local.ingestd.daq.shot.tiered"

DATA = {"coils", "plug", "shots", EVENT}
CHAINS = {"commands", "audit"}
READABLE = DATA | {OWN}
ALL = READABLE | {"proposals"} | CHAINS
TIERED = DATA - {EVENT}


def letters(names):
    return {f"dlq.{name}" for name in names}


EVERYTHING = ALL | letters(ALL | {"unrouted"})
INGESTED = READABLE | {"proposals"} | letters(READABLE | {"proposals", "unrouted"})

# What each may read, and write, in Kafka. Narrow is a sender and analyst of one domain.
IN_KAFKA = {
    "sender": (set(), DATA),
    "analyst": (READABLE, set()),
    "proposer": (READABLE, set()),
    "approver": (READABLE | {"proposals"}, set()),
    "operator": (READABLE | letters(READABLE | {"unrouted"}), {"shots"}),
    "actuator": ({"commands"}, set()),
    "auditor": (EVERYTHING, set()),
    "ingest": (INGESTED, INGESTED),
    "tier": (TIERED | letters(ALL - CHAINS | {"unrouted"}) | {OWN}, letters(TIERED) | {OWN}),
    "serve": (EVERYTHING, set()),
    "gate": (CHAINS | {"proposals"}, CHAINS),
    "narrow": ({"coils", "plug"}, {"coils", "plug"}),
    "stranger": (set(), set()),
}


def each(verb, names):
    return {f"{verb} {name}" for name in names}


OVER_HTTP = {
    "sender": each("write", DATA),
    "analyst": each("read", READABLE),
    "proposer": each("read", READABLE) | {"write proposals"},
    "approver": each("read", READABLE | {"proposals"}) | each("write", CHAINS),
    "operator": each("read", READABLE)
    | each("list", READABLE | {"unrouted"})
    | each("replay", READABLE | {"unrouted"})
    | {"write shots", "delete plug", "flush"},
    "actuator": {"read commands"},
    "auditor": each("read", ALL) | each("list", ALL | {"unrouted"}),
}


def principals(machine):
    table = {name: {"role": role, "token": f"secret-{name}"} for name, role in ROLES.items()}
    table["narrow"]["topics"] = [f"{machine}.diag.*"]
    del table["stranger"]
    return table


def bearer(name):
    return {"Authorization": f"Bearer secret-{name}"}


@pytest.fixture
def make_guarded(make_daemon, guarded):
    """Makes a daemon that logs in as one user, on topics that an administrator has applied."""

    def make(user, gated=False, **settings):
        daemon = make_daemon(TOPICS, brokers=guarded.sasl_addresses, kafka={"sasl": guarded.sasl(user)}, **settings)
        daemon.config["principals"], daemon.brokers = principals(daemon.machine), guarded.addresses
        gate = Gate(daemon) if gated else None
        daemon.write_config()
        result = guarded.as_administrator("topology", "apply", "-c", daemon.file)
        assert result.returncode == 0, result
        return gate or daemon

    return make


def outcomes_of_reading(settings, topics):
    consumer = Consumer(settings | {"enable.partition.eof": True, "enable.auto.commit": False})
    # librdkafka waits in silence for a topic that it may not even describe.
    errors = {topic: consumer.list_topics(topic, timeout=30).topics[topic].error for topic in topics}
    assert {error.code() for error in errors.values() if error} <= {KafkaError.TOPIC_AUTHORIZATION_FAILED}
    outcomes = {topic: False for topic in topics if errors[topic]}
    consumer.assign([TopicPartition(topic, 0, 0) for topic in topics if topic not in outcomes])

    def all_are_known():
        for message in consumer.consume(100, 0.05):
            code = message.error() and message.error().code()
            if code in (None, KafkaError._PARTITION_EOF, KafkaError.TOPIC_AUTHORIZATION_FAILED):
                outcomes[message.topic()] = code != KafkaError.TOPIC_AUTHORIZATION_FAILED
        return len(outcomes) == len(topics)

    eventually(all_are_known)
    consumer.close()
    return outcomes


def outcomes_of_writing(settings, topics):
    producer, errors = Producer(settings), {}
    for topic in topics:
        try:
            producer.produce(
                topic, b"{}", b"k", on_delivery=lambda error, record: errors.update({record.topic(): error})
            )
        except KafkaException as refusal:
            errors[topic] = refusal.args[0]
    assert producer.flush(60) == 0
    assert {error.code() for error in errors.values() if error} <= {KafkaError.TOPIC_AUTHORIZATION_FAILED}
    return {topic: errors[topic] is None for topic in topics}


def administration(client, user, topics):
    retention = [ConfigEntry("retention.ms", "1000", incremental_operation=AlterConfigOpType.SET)]
    resources = [ConfigResource(ResourceType.TOPIC, topic, incremental_configs=retention) for topic in topics]
    grant = ResourceType.TOPIC, "*", ResourcePatternType.LITERAL, f"User:{user}", "*", AclOperation.ALL
    for futures in (
        client.incremental_alter_configs(resources),
        client.create_partitions([NewPartitions(topic, 9) for topic in topics]),
        client.delete_records([TopicPartition(topic, 0, OFFSET_END) for topic in topics]),
        client.delete_topics(topics),
        client.create_topics([NewTopic(f"made.by.{user}", 1)]),
        client.create_acls([AclBinding(*grant, AclPermissionType.ALLOW)]),
    ):
        yield from futures.values()


def test_the_table_in_kafka(make_guarded, guarded):
    daemon = make_guarded("whole")
    topics = {name: daemon.topic(name) for name in ALL} | {"dlq.unrouted": "dlq.unrouted"}
    topics |= {f"dlq.{name}": f"dlq.{daemon.topic(name)}" for name in ALL}
    for user, expected in IN_KAFKA.items():
        settings = guarded.login(user)
        reads = outcomes_of_reading(settings | {"group.id": f"{user}.test"}, list(topics.values()))
        writes = outcomes_of_writing(settings, list(topics.values()))
        found = tuple({name for name, topic in topics.items() if outcomes[topic]} for outcomes in (reads, writes))
        assert found == expected, user

        client = AdminClient(settings)
        for future in administration(client, user, list(topics.values())):
            # To delete records a client first needs the leaders, which it learns only of topics that it may describe.
            with pytest.raises(KafkaException, match=r"AUTHORIZATION_FAILED|No leaders found"):
                future.result()

    analyst = AdminClient(guarded.login("analyst"))

    def commit(group):
        offsets = ConsumerGroupTopicPartitions(group, [TopicPartition(topics["coils"], 0, 0)])
        return analyst.alter_consumer_group_offsets([offsets])[group].result().topic_partitions[0].error

    assert commit("analyst.plots") is None
    with pytest.raises(KafkaException, match="GROUP_AUTHORIZATION_FAILED"):
        commit("actuator")


def requests_of(daemon, gate):
    """Yields every way to do each operation."""
    topic, machine = daemon.topic, daemon.machine
    rows = {"coils": {"coil_id": "a", "value": 1}, "plug": {"cell_id": "a", "field": 1}}
    for name, line in (("coils", "coils,coil_id=a value=1"), ("plug", "plug,cell_id=a field=1")):
        yield f"write {name}", "POST", f"/v1/samples/{topic(name)}", {"json": rows[name]}
        for route in ("/write", "/api/v2/write", "/api/v3/write_lp"):
            yield f"write {name}", "POST", route, {"data": line}
        yield f"read {name}", "GET", f"/v1/samples/{name}", {}
    yield "read plug", "GET", f"/v1/state/{topic('plug')}", {}
    yield "read plug", "GET", f"/v1/state/{topic('plug')}/kept", {}
    yield "delete plug", "DELETE", f"/v1/state/{topic('plug')}/a", {}
    yield "write shots", "PUT", f"/v1/shots/{machine}/1", {"json": {"start": "now"}}
    yield "read shots", "GET", f"/v1/shots/{machine}", {}
    yield "read shots", "GET", f"/v1/state/{topic('shots')}", {}
    yield "flush", "POST", "/v1/flush", {}
    for name in ("proposals", "audit", "commands"):
        options = {"data": BODY, "headers": {"Command-Token": gate.token()}}
        yield f"write {name}", "POST", f"/v1/{name}/{topic(name)}/GV1", options
    attributes = {"ce-specversion": "1.0", "ce-source": "tests", "ce-id": "1", "ce-type": EVENT}
    yield f"write {EVENT}", "POST", "/v1/events", {"headers": attributes}
    yield (
        f"write {EVENT}",
        "POST",
        "/v1/legacy-events/app",
        {"json": {"event-type": "events.cryostat", "event-type-version": "cooled"}},
    )
    for name in ALL:
        yield f"read {name}", "GET", f"/v1/tail/{topic(name)}", {"stream": True}
    for name in ALL - TIERED:
        yield f"read {name}", "GET", f"/v1/records/{topic(name)}", {}
    for name in ALL | {"unrouted"}:
        queue = "unrouted" if name == "unrouted" else topic(name)
        yield f"list {name}", "GET", f"/v1/dlq/{queue}", {}
        yield f"list {name}", "GET", f"/v1/dlq/dlq.{queue}", {}
        yield f"replay {name}", "POST", f"/v1/dlq/{queue}/replay", {}


def test_a_daemons_rights_in_kafka_are_enough_for_every_route(make_guarded):
    """The Go tests of api check what each role is refused."""
    gate = make_guarded("whole", gated=True)
    daemon = gate.daemon.start()
    daemon.request("POST", "/write", data="plug,cell_id=kept field=1", headers=bearer("sender"))
    for operation, method, path, options in requests_of(daemon, gate):
        if user := next((user for user, allowed in OVER_HTTP.items() if operation in allowed), None):
            headers = options.get("headers", {}) | bearer(user)
            with daemon.request(method, path, **options | {"headers": headers}) as answer:
                assert answer.ok, (user, path, answer.text)

    daemon.token = "secret-operator"
    assert len(gate.issued()) == 1
    shown = daemon.log + daemon.get("/v1/topology").text + daemon.get("/v1/status").text + daemon.get("/metrics").text
    assert "secret-" not in shown
    assert "correct-horse" not in shown


def test_each_part_of_a_daemon_does_its_job_with_its_least_rights(make_guarded, guarded, tmp_path):
    cold = {"url": str(tmp_path / "cold")}
    parts = {part: make_guarded(part, services=[part], cold=cold) for part in ("ingest", "tier", "serve")}
    gate = make_guarded("gate", gated=True, services=[], cold=cold)
    ingest, tier, serve = parts.values()
    for daemon in (*parts.values(), gate.daemon):
        daemon.token = "secret-operator"
        daemon.start()

    ingest.shot("start", "7")
    lines = "coils,coil_id=a value=1.5\nplug,cell_id=a field=2\ncoils,coil_id=a value=x\nnowhere v=1"
    assert ingest.request("POST", "/write", data=lines, auth=("telegraf", "secret-sender")).status_code == 400
    path = f"/v1/proposals/{ingest.topic('proposals')}/7"
    assert ingest.request("POST", path, data=BODY, headers=bearer("proposer")).status_code == 201
    assert gate.submit(gate.token(), headers=bearer("approver")).status_code == 201
    ingest.kill()
    ingest.start().flush()
    tier.flush()

    assert tier.tiered("coils") == serve.values("coils", "--shot", "7") == [1.5]
    assert serve.state("plug", "a")["field"] == 2
    assert json.loads(serve.cli("dlq", "list", "coils", "--json"))["reasons"][0]["count"] == 1
    assert serve.get(f"/v1/records/{serve.topic('proposals')}", headers=bearer("approver")).json()["key"] == "7"
    gate.assert_sound()
    for daemon in (*parts.values(), gate.daemon):
        eventually(lambda daemon=daemon: daemon.status()["problems"] == [])
        assert "AUTHORIZATION" not in daemon.log

    result = run("topology", "plan", "-c", ingest.file)
    assert (result.returncode, "takes an administrator" in result.stderr.decode()) == (1, True)
    ingest.declare("unapplied", COILS)
    assert ingest.reload() is None
    eventually(lambda: ingest.problem("unapplied"))
    assert ingest.request("POST", "/write?p=secret-sender", data="coils,coil_id=a value=2.5").status_code == 204
    eventually(lambda: serve.values("coils") == [1.5, 2.5])


def test_a_prefix_or_a_domain_of_events_is_granted_in_kafka(make_daemon, guarded):
    user, route, other = names = "de.civitascore.idm.user.created", "de.civitascore.api.route.deleted", "events.a.lost"
    daemon = make_daemon(
        {name: {"class": "event"} for name in names}, broker=guarded, events={"prefix": "de.civitascore"}
    )
    daemon.config["principals"] = {
        "analyst": {"role": "analyst", "topics": ["de.civitascore.>"]},
        "narrow": {"role": ["analyst", "sender"], "topics": ["de.civitascore.idm.>"]},
    }
    daemon.write_config()
    assert run("topology", "apply", "-c", daemon.file).returncode == 0
    for name, expected in (("analyst", {user, route}), ("narrow", {user})):
        reads = outcomes_of_reading(guarded.login(name) | {"group.id": name}, names)
        assert {topic for topic in names if reads[topic]} == expected
    assert outcomes_of_writing(guarded.login("narrow"), names) == {user: True, route: False, other: False}

    daemon.config["principals"]["narrow"]["topics"] = ["de.civitascore.*"]
    daemon.write_config()
    assert 'did you mean "de.civitascore.>"' in run("check", "-c", daemon.file).stderr.decode()
