"""The command path as the manual prints it, in Python, and checked by the manual's own verifier."""

import json
import shutil

import ingestd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.daemon import run
from harness.docs import blocks, printed_daemon, run_script
from harness.gate import BODY, CHAINED, Gate, verify_from_parquet


def test_the_manuals_proposal_reaches_its_outcome(tmp_path):
    assert run("keygen", tmp_path / "gating").returncode == 0
    with printed_daemon("docs/commands.md", tmp_path) as (_, url):
        shown = run_script("".join(blocks("docs/commands.md", "sh")), tmp_path, url)
        for part in ["is carried out", "granted by the shift leader", "open after 1.2 s", "commands verifies"]:
            assert part in shown
        (repeat,) = [line.partition("Evidence:")[2] for line in shown.splitlines() if "Evidence:" in line]
        assert "--as-of=" in repeat
        assert run_script(repeat, tmp_path, url).startswith("time,gauge_id")


@pytest.fixture
def gate(make_daemon, embedded):
    coils = {"class": "measurement", "key": "coil_id", "fields": {"value": {"type": "float64"}}}
    gate = Gate(make_daemon(CHAINED | {"coils": coils}, broker=embedded))
    gate.daemon.start().flush()
    return gate


def test_python_cites_a_result_and_reads_the_lineage(gate):
    daemon = gate.daemon
    daq, (coils, proposals, commands) = (
        ingestd.connect(daemon.url),
        map(daemon.topic, ["coils", "proposals", "commands"]),
    )
    daemon.write(f"{coils},coil_id=a\\ b&c value=1.5", f"{coils},coil_id=other value=9")
    evidence = daq.read(coils, key="a b&c", start="-1h")
    daq.correct(coils, gain=2, why="after the read")
    refused = daq.propose(proposals, 7, {"open": False})
    granted = daq.propose(proposals, 7, {"open": True}, evidence=evidence, command="GV1", ttl=600)
    daq.refuse(proposals, refused, why="not now")
    with pytest.raises(ingestd.Error, match="refused") as refusal:
        daq.issue(commands, "GV1", BODY, token=gate.token(proposal=refused))
    assert refusal.value.status == 403
    jti = daq.issue(commands, "GV1", BODY, token=gate.token(proposal=granted, jti="a/b c"))["jti"]
    daq.report(commands, jti, "carried_out")

    assert [(p["id"], p["state"]) for p in daq.proposals(proposals)["proposals"]] == [
        (refused, "refused"),
        (granted, "carried_out"),
    ]
    found = daq.lineage(daemon.machine, jti)
    assert [each["decision"] for each in found["decisions"]] == ["intent", "issued", "reported"]
    (cited,) = found["proposal"]["evidence"]
    assert daemon.get(f"/v1/samples/{cited['topic']}?{cited['query']}&format=jsonl").json()["value"] == 1.5


def test_the_manuals_verifier_passes_a_chain_and_fails_each_change(gate, tmp_path):
    daemon = gate.daemon
    for _ in range(2):
        for _ in range(3):
            assert gate.submit(gate.token()).status_code == 201
        daemon.flush()
        daemon.restart().flush()
    daemon.stop()
    key = daemon.data / "chain.pub"
    assert verify_from_parquet(daemon.cold, daemon.machine, key).stdout == "6 commands and 12 audit records verify\n"

    def with_headers(row, change):
        return row | {"headers": json.dumps(change(json.loads(row["headers"])))}

    changes = {
        "a body": lambda rows: [rows[0] | {"value": "{}"}, *rows[1:]],
        "a key": lambda rows: [rows[0] | {"key": "GV2"}, *rows[1:]],
        "a header": lambda rows: [with_headers(rows[0], lambda pairs: [["note", "x"], *pairs]), *rows[1:]],
        "no seal": lambda rows: [with_headers(rows[0], lambda pairs: pairs[:-1]), *rows[1:]],
        "the first": lambda rows: rows[1:],
        "the last": lambda rows: rows[:-1],
        "a copy": lambda rows: [*rows, rows[1]],
        "the order": lambda rows: [rows[1], rows[0], *rows[2:]],
    }
    for number, (name, change) in enumerate(changes.items()):
        cold = shutil.copytree(daemon.cold, tmp_path / name)
        file = max((cold / daemon.topic(["commands", "audit"][number % 2]) / "records").iterdir())
        table = pq.read_table(file)
        file.unlink()
        pq.write_table(pa.Table.from_pylist(change(table.to_pylist()), table.schema), file)
        result = verify_from_parquet(cold, daemon.machine, key)
        assert "does not verify" in result.stderr or "InvalidSignature" in result.stderr, name
    assert "has no records" in verify_from_parquet(daemon.cold, "misspelt", key).stderr
    shutil.rmtree(daemon.cold / daemon.topic("audit"))
    assert "disagree" in verify_from_parquet(daemon.cold, daemon.machine, key).stderr
