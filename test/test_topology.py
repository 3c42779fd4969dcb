"""topology plan and apply, and the schema registry."""

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from harness.brokers import admin
from harness.daemon import COILS, FLOAT, PLUG, run
from harness.gate import CHAINED
from harness.process import eventually
from harness.records import produce
from harness.registry import Registry


def topology(verb, daemon, *flags, expect=0):
    daemon.write_config()
    result = run("topology", verb, "-c", daemon.file, *flags)
    assert result.returncode == expect, result
    return result.stdout.decode()


def settings_of(client, topic):
    (future,) = client.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
    return {name: entry.value for name, entry in future.result().items()}


def alter(client, topic, name, value):
    entries = [ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)]
    (future,) = client.incremental_alter_configs(
        [ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)]
    ).values()
    future.result()
    eventually(lambda: settings_of(client, topic)[name] == value)


def test_topics_are_created_mended_and_never_harmed(make_daemon, apache):
    daemon, client = make_daemon({"coils": COILS, "plug": PLUG} | CHAINED, broker=apache), admin(apache.addresses)
    coils, audit = daemon.topic("coils"), daemon.topic("audit")
    assert f"+ topic {coils}: kept 72h" in topology("plan", daemon)
    assert coils not in client.list_topics(timeout=30).topics
    assert "Applied." in topology("apply", daemon)
    assert topology("apply", daemon) == "No changes: all is as the config says.\n"

    alter(client, audit, "retention.ms", "86400000")
    alter(client, audit, "max.message.bytes", "2000000")
    daemon.declared("coils")["retention"] = "48h"
    plan = topology("apply", daemon)
    assert f"~ topic {audit}: retention.ms 86400000 -> -1\n" in plan
    assert f"~ topic {coils}: retention.ms 259200000 -> 172800000\n" in plan
    assert {"retention.ms": "-1", "max.message.bytes": "2000000"}.items() <= settings_of(client, audit).items()

    daemon.declare("added", COILS)
    daemon.declared("coils")["partitions"] = 8
    assert "would move keys" in topology("apply", daemon, expect=1)
    assert daemon.topic("added") not in client.list_topics(timeout=30).topics

    produce(apache.addresses, coils, "k", b"x")
    daemon.declare("coils", PLUG)
    assert "compaction would drop" in topology("plan", daemon, expect=1)
    daemon.declare("coils", COILS | {"retention": "1s"})
    eventually(lambda: "1 records would expire at once" in topology("plan", daemon, expect=1))
    topology("plan", daemon, "--allow-expiry")


def test_grants_follow_the_config_and_others_are_left_alone(make_daemon, guarded):
    daemon, client = make_daemon({"coils": COILS, "old": COILS} | CHAINED, broker=guarded), admin(guarded.addresses)
    machine, commands = daemon.machine, daemon.topic("commands")
    daemon.config["principals"] = {"twin": {"role": "proposer"}, "plots": {"role": "analyst"}}
    assert f"+ grant to twin on {machine}.shots: read\n" in topology("apply", daemon)

    def allow(user, topic, pattern=ResourcePatternType.LITERAL):
        rule = ResourceType.TOPIC, topic, pattern, f"User:{user}", "*", AclOperation.WRITE, AclPermissionType.ALLOW
        (future,) = client.create_acls([AclBinding(*rule)]).values()
        future.result()
        eventually(lambda: (topic, "WRITE") in grants(user))

    def grants(user):
        anything = ResourcePatternType.ANY, f"User:{user}", None, AclOperation.ANY, AclPermissionType.ANY
        found = client.describe_acls(AclBindingFilter(ResourceType.ANY, None, *anything)).result()
        return {(rule.name, rule.operation.name) for rule in found}

    client.create_topics([NewTopic("payroll", 1)])["payroll"].result()
    allow("twin", "payroll")
    allow("twin", commands)
    allow("legacy", f"{machine}.", ResourcePatternType.PREFIXED)
    del daemon.config["principals"]["plots"], daemon.config["topics"][daemon.topic("old")]
    plan = topology("apply", daemon)
    assert f"- grant to twin on {commands}: write\n" in plan
    assert f"# ACL of User:legacy: ALLOW WRITE on {machine}.*" in plan

    other = make_daemon({}, broker=guarded, principals={"neighbour": {"role": "daemon.ingest"}})
    other.declare(f"other{machine}.diag.coils", COILS)
    assert "twin" not in topology("apply", other)

    reads = {(name, "READ") for name in (daemon.topic("coils"), f"{machine}.shots", "twin", "twin.")}
    own = {grant for grant in grants("twin") if grant[0].startswith("local.ingestd.daq.")}
    assert {operation for _, operation in own} == {"READ"}
    assert grants("twin") - own == reads | {("payroll", "WRITE")}
    assert (grants("plots"), len(grants("legacy"))) == (set(), 1)
    assert {"payroll", daemon.topic("old")} <= set(client.list_topics(timeout=30).topics)
    assert "No changes" in topology("plan", daemon)


@pytest.fixture
def registry(tmp_path):
    registry = Registry(tmp_path)
    yield registry
    registry.kill()


def test_the_registry_holds_schemas_and_refuses_a_break(make_daemon, embedded, registry):
    url = registry.url.replace("//", "//user:hushed@")
    daemon = make_daemon({"coils": COILS} | CHAINED, broker=embedded, registry={"url": url}).start()
    coils = daemon.topic("coils")
    daemon.write("coils,coil_id=a value=1")
    assert daemon.values("coils") == [1]
    eventually(lambda: daemon.problem("registry"))
    assert "hushed" not in daemon.log + daemon.get("/v1/status").text

    registry.start()
    eventually(lambda: daemon.status()["ok"])
    served = next(each for each in daemon.get("/v1/topology").json()["topics"] if each["name"] == coils)
    facts = registry.latest(coils)["x-ingestd"]
    assert {name: facts[name] for name in ("class", "key", "retention", "fields")}.items() <= served.items()
    assert registry.latest(daemon.topic("audit"))["x-ingestd"]["retention"] == "kept for ever"
    assert "No changes" in topology("plan", daemon)

    for retention in ("48h", "72h"):
        daemon.declared("coils")["retention"] = retention
        topology("apply", daemon)
        assert registry.latest(coils)["x-ingestd"]["retention"] == f"kept {retention}"
    daemon.declared("coils")["fields"]["noise"] = FLOAT
    assert "the field noise is added" in topology("apply", daemon)
    assert "noise" in registry.latest(coils)["properties"]

    del daemon.declared("coils")["fields"]["noise"]
    assert "noise would be removed" in topology("plan", daemon, expect=1)
    assert daemon.reload() is None
    daemon.declared("coils")["fields"] = {"value": {"type": "int32", "unit": "A"}, "noise": FLOAT}
    assert 'from "float64 in A" to "int32 in A"' in topology("apply", daemon, expect=1)
    assert "would break readers" in daemon.reload()
    assert registry.latest(coils)["x-ingestd"]["revision"] == 4
