"""Digitizers with headers, counters and scratchpads, over TCP and UDP."""

import signal
import socket
import struct
import time

import numpy as np
import pytest
import yaml

from harness.daemon import COILS, COUNTS, frames, over_udp
from harness.process import ROOT, eventually, free_port

COUNTED = {"rows": 10, "header": {"size": 4, "magic": "ca fe", "counter": {"at": 2, "type": "uint16be"}}}


def packet(row, rows=10):
    """One channel, whose value is its row's number."""
    return struct.pack(">HH", 0xCAFE, row % 65536) + np.arange(row, row + rows).astype("<i2").tobytes()


def lost(daemon, **labels):
    return daemon.metric("ingestd_samples_lost_total", **labels)


def stored(daemon, key, period, name="counts"):
    """By row number, from Parquet."""
    daemon.flush()
    key_name = daemon.declared(name)["key"]
    table = daemon.sql(name, f"select time, counts from samples where {key_name} = '{key}' order by time")
    times = table["time"].to_numpy()
    assert not ((times - times[0]) % period).any()
    return dict(zip(((times - times[0]) // period).tolist(), table["counts"].to_pylist(), strict=True))


def shipped(start, name, **changes):
    config = yaml.safe_load((ROOT / "configs" / f"{name}.yaml").read_text())
    (topic,), (feed,) = config["topics"].values(), config["feeds"].values()
    return start({"counts": topic}, {"adc": feed | {"topic": "counts", "max_skew": "0s"} | changes})


def serve_once(start, name, data):
    with socket.create_server(("127.0.0.1", port := free_port())) as server:
        daemon = shipped(start, name, dial=f"tcp://127.0.0.1:{port}")
        with server.accept()[0] as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1)
    return daemon


def test_an_acq400(start):
    counts = np.random.default_rng(1).integers(-(2**23), 2**23, (3000, 8))
    words = np.zeros((3000, 16), "<u4")
    words[:, :8], words[:, 8] = counts << 8 | 0x20 + np.arange(8), np.arange(3000) + 2**32 - 1100
    event = np.full(16, 0xAA55F154, "<u4").tobytes()
    slipped = words[2000].tobytes()[:5] + words[2000].tobytes()[6:]
    parts = [words[:500], event, words[500:1000], words[1200:2000], slipped, words[2001:]]
    daemon = serve_once(start, "acq400", b"".join(bytes(part) for part in parts))
    kept = [row for row in range(3000) if not 1000 <= row < 1200 and row not in (1999, 2000)]
    for channel in 0, 7:
        assert stored(daemon, f"S{channel + 1}", 10_000) == {row: counts[row, channel] for row in kept}
    assert lost(daemon, reason="gap") == 202 * 8
    assert b"".join(letter.value for letter in daemon.letters("counts")) == words[1999].tobytes() + slipped


def test_a_red_pitaya(start):
    def block(number, row, dropped=0):
        packets = b""
        for channel in 0, 1:
            header = bytes.fromhex("ffffffffa0a0a0a0" * 2) + struct.pack("<QQQ", 128 + 2000, number, dropped)
            header = header.ljust(48, b"\0") + struct.pack("<IBBB", 1_000_000, 0, channel, 16)
            packets += (
                header.ljust(128, b"\0") + (np.arange(row, row + 1000) * (1 - 2 * channel)).astype("<i2").tobytes()
            )
        return packets

    data = block(7, 0, dropped=50) + block(8, 1050) + block(9, 2050)[:-1] + block(10, 3050) + block(12, 5050)
    daemon = serve_once(start, "red-pitaya", data)
    kept = [*range(1000), *range(1050, 2050), *range(3050, 4050), *range(5050, 6050)]
    assert stored(daemon, "IN1", 1000) == {row: row for row in kept}
    assert stored(daemon, "IN2", 1000) == {row: -row for row in kept}
    assert lost(daemon) == 2 * 2050


def test_a_stabilizer(start):
    daemon = shipped(start, "stabilizer", **over_udp({"burst_gap": "1m"}))

    def datagram(batch):
        rows = np.arange(8 * batch, 8 * batch + 24).reshape(3, 1, 8)
        planes = np.concatenate([rows, -rows, rows + 0x8000, 0x8000 - rows], axis=1)
        return struct.pack("<HBBI", 0x057B, 1, 3, (batch - 4) % 2**32) + planes.astype("<u2").tobytes()

    with daemon.datagrams("adc") as board:
        for data in datagram(0), datagram(6), datagram(3), datagram(6), datagram(9)[:-2], datagram(12):
            board.send(data)
    kept = [*range(24), *range(48, 72), *range(96, 120)]
    for key, sign in ("ADC0", 1), ("ADC1", -1), ("DAC0", 1), ("DAC1", -1):
        assert stored(daemon, key, 1280) == {row: sign * row for row in kept}
    assert lost(daemon) == 4 * 48
    assert [letter.headers["reason"] for letter in daemon.letters("counts")] == ["late", "late", "misaligned"]


def test_a_counter_tells_an_outage_from_a_new_pulse(start):
    daemon = start({"counts": COUNTS}, {"adc": frames("a", layout=COUNTED, burst_gap="200ms", max_skew="20s")})
    with daemon.connect("adc") as connection:
        connection.sendall(packet(0))
        daemon.accepted(10)
        time.sleep(0.5)
        connection.sendall(packet(500))
    daemon.accepted(20)
    daemon.send(packet(600), "adc")
    assert stored(daemon, "a", 10**6) == {row: row for first in (0, 500, 600) for row in range(first, first + 10)}
    daemon.send(packet(0), "adc")
    daemon.flush()
    assert daemon.values("counts")[30:] == list(range(10))
    assert lost(daemon) == 490 + 90


def test_the_time_in_a_header(start):
    clock = {"at": 0, "type": "uint32be", "unit": "1s", "nanoseconds": {"at": 4, "type": "uint32be"}}
    daemon = start({"counts": COUNTS}, {"adc": frames("a", layout={"rows": 2, "header": {"size": 8, "time": clock}})})
    daemon.send(b"".join(struct.pack(">II4x", *at) for at in [(9, 1), (9, 2_000_001), (7, 5)]), "adc")
    daemon.flush()
    expected = [7_000_000_005, 7_001_000_005, *(9_000_000_001 + row * 10**6 for row in range(4))]
    assert daemon.read("counts")["time"].to_pylist() == expected


def test_two_digitizers_align_at_the_trigger(start):
    feeds = {"slow": frames("slow", anchor="trigger", pretrigger=2, rate=3)}
    feeds["fast"] = frames("fast", anchor="trigger", pretrigger=3000, rate=1e6)
    daemon, trigger = start({"counts": COUNTS}, feeds), time.time_ns() - 10**9
    daemon.shot("start", "1", trigger)
    daemon.shot("trigger", "1", trigger)
    daemon.send(np.arange(-3000, 3000).astype("<i2").tobytes(), "fast")
    daemon.shot("end", "1")
    daemon.send(np.arange(-2, 3).astype("<i2").tobytes(), "slow")
    daemon.restart().send(b"\1\0", "fast")
    daemon.shot("trigger", "1", trigger + 12345)
    for _ in "in Kafka", "in Parquet":
        slow, fast = (daemon.read("counts", "--shot", "1", "--key", key) for key in ("slow", "fast"))
        assert slow["t"].to_pylist() == [-0.666666667, -0.333333333, 0, 0.333333333, 0.666666667]
        assert fast["t"].to_pylist() == [value / 1e6 for value in fast["value"].to_pylist()]
        assert fast.num_rows == 6000
        daemon.flush()
    assert daemon.read("counts", "--key", "fast")["shot_id"].null_count == 1


def test_a_counter_keeps_a_burst_at_its_trigger(start):
    feed = over_udp(frames("a", layout=COUNTED, anchor="trigger", pretrigger=20, burst_gap="100ms"))
    daemon = start({"counts": COUNTS}, {"adc": feed})
    with daemon.datagrams("adc") as board:
        for shot, firsts in ("1", [0, 500]), ("2", [10, 400]):
            daemon.shot("trigger", shot)
            for first in firsts:
                board.send(packet(first))
                time.sleep(0.4)
            daemon.flush()
            table = daemon.read("counts", "--shot", shot)
            assert table.num_rows == 20
            assert table["t"].to_pylist() == [(value - 20) / 1000 for value in table["value"].to_pylist()]


@pytest.mark.parametrize("pause", [0, 0.4])
def test_a_burst_goes_on_beside_a_connection_that_was_never_closed(start, pause):
    counter = COUNTED["header"]["counter"] | {"counts": "packets"}
    by_packet = COUNTED | {"header": COUNTED["header"] | {"counter": counter}}
    daemon = start({"counts": COUNTS}, {"adc": frames("a", layout=by_packet, anchor="trigger", burst_gap="100ms")})
    daemon.shot("trigger", "1")
    with daemon.connect("adc") as unplugged, daemon.connect("adc") as board:
        unplugged.sendall(packet(0))
        daemon.accepted(10)
        time.sleep(pause)
        board.sendall(packet(1) + packet(2))
        daemon.accepted(30)
    daemon.flush()
    assert daemon.read("counts", "--shot", "1")["t"].to_pylist() == [row / 1000 for row in range(30)]


def test_a_spoiled_length_holds_back_no_later_packet(start):
    header = COUNTED["header"] | {"size": 6, "length": {"at": 4, "type": "uint16le"}}
    daemon = start({"counts": COUNTS}, {"adc": frames("a", layout={"header": header})})
    packets = [packet(row)[:4] + (b"\x14" if row == 100 else b"\x14\0") + packet(row)[4:] for row in range(0, 300, 10)]
    daemon.send(b"".join(packets), "adc")
    assert stored(daemon, "a", 10**6) == {row: row for row in range(300) if row // 10 != 10}


@pytest.mark.parametrize("layout", [{}, {"header": {"size": 4, "counter": {"at": 0, "type": "uint32be"}}}, COUNTED])
def test_received_and_lost_datagrams_are_those_sent(start, layout):
    feeds = {"adc": over_udp(frames("a", layout=layout | {"rows": 10_000}, rate=1e6, max_skew="0s", burst_gap="1m"))}
    daemon = start({"counts": COUNTS}, feeds)
    sent = 0

    def header(row):
        return packet(row)[:4] if layout is COUNTED else struct.pack(">I", row)

    def send(count):
        nonlocal sent
        for _ in range(count):
            board.send((b"" if not layout else header(sent)) + packet(sent, 10_000)[4:])
            sent += 10_000

    with daemon.datagrams("adc") as board:
        send(1)
        daemon.accepted(sent)
        daemon.signal(signal.SIGSTOP)
        send(2000)
        daemon.signal(signal.SIGCONT)
        eventually(lambda: daemon.samples_accepted() + lost(daemon) == sent)
        send(1)
    rows = stored(daemon, "a", 1000)
    assert 0 < lost(daemon, reason="kernel_drop") == lost(daemon) == sent - len(rows)
    assert rows[sent - 1] == np.array(sent - 1).astype("<i2")


def test_lines_over_udp(start):
    daemon = start({"coils": COILS}, {"udp": over_udp({"type": "line_protocol", "precision": "s"})})
    with daemon.datagrams("udp") as sender:
        sender.send(b"coils,coil_id=a value=1 1\noops\ncoils,coil_id=a value=2 2")
        daemon.flush()
        assert daemon.tiered("coils", "time") == [10**9, 2 * 10**9]
        assert [letter.value for letter in daemon.letters("coils") + daemon.letters()] == [b"oops"]
        daemon.signal(signal.SIGSTOP)
        for _ in range(2000):
            sender.send((b"coils,coil_id=" + b"b" * 1000 + b" value=3 3\n") * 20)
        daemon.signal(signal.SIGCONT)
    eventually(lambda: daemon.samples_accepted() + lost(daemon) == 40_002)
    assert lost(daemon) == 20 * daemon.metric("ingestd_feed_dropped_datagrams_total") > 0


def test_udp_across_a_kill_a_reload_and_a_stop(start):
    feeds = {"adc": over_udp(frames("a", layout=COUNTED)), "udp": over_udp({"type": "line_protocol"})}
    daemon = start({"counts": COUNTS, "coils": COILS}, feeds)

    def send(number):
        with daemon.datagrams("adc") as board, daemon.datagrams("udp") as sender:
            board.send(packet(10 * number))
            sender.send(b"coils,coil_id=a value=%d" % number)

    send(0)
    daemon.accepted(11)
    daemon.kill()
    daemon.start()
    send(1)
    daemon.config["feeds"]["adc"]["burst_gap"] = "2s"
    assert daemon.reload() is None
    send(2)
    daemon.restart().flush()
    assert (daemon.tiered("counts", "counts"), daemon.tiered("coils")) == (list(range(30)), [0, 1, 2])
