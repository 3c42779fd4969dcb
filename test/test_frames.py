"""Digitizers: sample formats, dialling, bursts and drift."""

import socket
import time
from fractions import Fraction

import numpy as np
import pytest

from harness.daemon import COILS, COUNTS, FLUX, frames
from harness.process import eventually, free_port


def rows(count, first=0):
    return np.arange(first, first + count).astype("<i2").tobytes()


def test_every_sample_format(start):
    types = ["int16", "uint16", "int32", "uint32", "float32", "float64"]
    topics = {name: {"class": "measurement", "key": "coil_id", "counts": {"type": name}} for name in types}
    feeds = {
        name + order: frames(*(f"{order}{n}" for n in range(3)), topic=name, sample=name + order)
        for name in types
        for order in ("le", "be")
    }
    daemon = start(topics, feeds)
    noise = np.random.default_rng(1).bytes(3 * 8 * 1001)
    for name in types:
        sent = np.frombuffer(noise, name).reshape(-1, 3)
        daemon.send(sent.tobytes(), name + "le")
        daemon.send(sent.byteswap().tobytes(), name + "be")
    daemon.flush()
    for name in types:
        expected = np.frombuffer(noise, name).reshape(-1, 3).T.tobytes()
        assert daemon.read(name, "--raw")["counts"].to_numpy().tobytes() == expected * 2, name


def test_channels_go_to_their_own_topics(start):
    channels = [
        {"key": "001", "slope": 0.5, "intercept": -1, "unit": "T/s"},
        {"key": "PF1", "topic": "coils", "slope": 2, "intercept": 1},
        {"topic": "flux", "labels": {"detector": "diamond"}},
    ]
    daemon = start({"counts": COUNTS, "coils": COILS, "flux": FLUX}, {"adc": frames(*channels)})
    daemon.send(rows(3), "adc")
    assert [letter.headers["reason"] for letter in daemon.letters("flux")] == ["no_open_shot"]
    daemon.shot("start", "12")
    daemon.send(rows(3, 10), "adc")
    daemon.flush()
    assert daemon.read("counts").drop_columns("time").to_pylist() == [
        {"coil_id": "001", "shot_id": None, "value": -1, "unit": "T/s"},
        {"coil_id": "001", "shot_id": "12", "value": 4, "unit": "T/s"},
    ]
    assert daemon.tiered("coils") == [3, 23]
    assert daemon.read("flux").select(["shot_id", "detector", "value"]).to_pylist() == [
        {"shot_id": "12", "detector": "diamond", "value": 12}
    ]


def test_it_dials_a_digitizer_that_is_late_and_that_hangs_up(start):
    port = free_port()
    daemon = start({"counts": COUNTS}, {"adc": frames("M01", dial=f"tcp://127.0.0.1:{port}")})
    eventually(lambda: daemon.problem("feed adc"))
    with socket.create_server(("127.0.0.1", port)) as digitizer:
        digitizer.settimeout(30)
        for first in (0, 100):
            with digitizer.accept()[0] as connection:
                connection.sendall(rows(100, first))
        daemon.accepted(200)
        eventually(lambda: not daemon.problem("feed adc"))
    daemon.flush()
    assert daemon.tiered("counts", "counts") == list(range(200))


def test_two_pulses_on_one_connection_have_their_own_times_and_shots(start):
    daemon = start({"counts": COUNTS}, {"adc": frames("M01", rate=1e6, burst_gap="200ms")})
    windows = {}
    with daemon.connect("adc") as connection:
        for shot in (1, 2):
            daemon.shot("start", shot)
            before = time.time_ns()
            connection.sendall(rows(1000, 1000 * shot))
            daemon.accepted(1000 * shot)
            windows[shot] = (before, time.time_ns())
            time.sleep(1)
    daemon.flush()
    for shot, (before, after) in windows.items():
        table = daemon.read("counts", "--shot", shot, "--raw")
        assert table["counts"].to_pylist() == list(range(1000 * shot, 1000 * shot + 1000))
        assert before <= table["time"][0].as_py() <= after
        assert set(np.diff(table["time"])) == {1000}
    assert daemon.tiered("counts", "shot_id") == ["1"] * 1000 + ["2"] * 1000


def test_a_new_burst_never_starts_before_the_last_one_ended(start):
    daemon = start({"counts": COUNTS}, {"adc": frames("M01", rate=100)})
    daemon.send(rows(6000), "adc")
    daemon.send(rows(10, 6000), "adc")
    daemon.flush()
    table = daemon.read("counts", "--raw")
    assert table["counts"].to_pylist() == list(range(6010))
    assert set(np.diff(table["time"])) == {10**7}


@pytest.mark.parametrize("rate", [15673.981260163866, 44100, 1e9 / 1.5])
def test_times_do_not_depend_on_the_linger(start, rate):
    lingers = {"short": "0s", "long": "1h"}
    daemon = start(
        {name: COUNTS | {"linger": linger} for name, linger in lingers.items()},
        {name: frames("M01", topic=name, rate=rate, burst_gap="1h", max_skew="0s") for name in lingers},
    )
    period = Fraction(10**9) / Fraction(rate)
    exact = [round(row * period) for row in range(30000)]
    for name in lingers:
        with daemon.connect(name) as connection:
            for first in range(0, 30000, 1500):
                connection.sendall(rows(1500, first))
                time.sleep(0.002)
        daemon.flush()
        times = np.concatenate([record.times() for record in daemon.records(name)])
        assert (times - times[0]).tolist() == exact
        assert daemon.tiered(name, "time") == times.tolist()


def test_hours_at_an_uneven_rate_neither_drift_nor_repeat(start):
    daemon = start({"counts": COUNTS}, {"adc": frames("M01", rate=300, burst_gap="1h")})
    count = 3 * 3600 * 300
    daemon.send(rows(count), "adc")
    daemon.flush()
    times = daemon.read("counts")["time"].to_numpy()
    assert np.array_equal(times - times[0], (np.arange(count) * 10**7 + 1) // 3)


def test_a_part_of_a_row_is_a_dead_letter(start):
    daemon = start({"counts": COUNTS}, {"adc": frames("M01", "M02")})
    daemon.send(rows(4) + b"\x01\x02\x03", "adc")
    daemon.send(rows(2, 4), "adc")
    (letter,) = daemon.letters("counts")
    assert (letter.value, letter.headers["reason"], letter.headers["feed"]) == (b"\x01\x02\x03", "fragment", "adc")
    assert daemon.values("counts") == [0, 2, 4, 1, 3, 5]
