"""A spool or a disk with no room slows senders and refuses requests, and drops nothing."""

import os
import socket
import struct
import subprocess
import threading

import numpy as np
import pytest

from harness.daemon import COILS, COUNTS, frames
from harness.process import eventually


def fill(daemon, first=0):
    """Writes until the daemon says not now, and returns the count of samples that it took."""
    for count in range(first, 20_000_000, 5000):
        response = daemon.write(
            *(f"coils,coil_id=PF{n % 3} value={n} {n}" for n in range(count, count + 5000)), expect=None
        )
        if response.status_code != 204:
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
            assert "partial write" not in response.text, "clients would give up on it"
            return count
    pytest.fail("the spool never filled")


def test_requests_are_refused_and_other_topics_keep_their_room(embedded, start):
    embedded.stop()
    daemon = start({"coils": COILS, "other": COILS}, broker=embedded, spool={"max_size": "2MiB"})
    count = fill(daemon)
    assert daemon.problem("the spool is full")
    daemon.write("other,coil_id=a value=1 1")
    daemon.write("other,coil_id=a value=2 2")
    daemon.write("other,coil_id=a value=-1", *(f"coils,coil_id=PF1 value=-1 {n}" for n in range(9000)), expect=503)
    daemon.shot("start", "1")
    assert sum(file.stat().st_size for file in (daemon.data / "spool").rglob("*.seg")) <= 2 * 2**20
    embedded.start()
    daemon.flush()
    assert (daemon.tiered("coils"), daemon.tiered("other")) == (list(range(count)), [1, 2])
    daemon.write(*(f"coils,coil_id=PF1 value=-1 {n}" for n in range(9000)))
    eventually(lambda: daemon.run("status").returncode == 0)


def test_a_tcp_sender_is_slowed_and_loses_nothing(embedded, start):
    embedded.stop()
    daemon = start({"counts": COUNTS}, {"adc": frames("M01", rate=1e6)}, embedded, spool={"max_size": "4MiB"})
    sent = np.random.default_rng(1).integers(-100, 100, 30_000_000, dtype="<i2")
    sender = threading.Thread(target=daemon.send, args=[sent.tobytes(), "adc"])
    sender.start()
    eventually(lambda: daemon.problem("the spool is full"))
    sender.join(2)
    assert sender.is_alive()
    embedded.start()
    sender.join()
    daemon.flush()
    table = daemon.read("counts", "--raw")
    assert np.array_equal(table["counts"], sent)
    assert np.all(np.diff(table["time"]) == 1000), "being slowed is neither a new burst nor drift"
    assert daemon.metric("ingestd_samples_lost_total") == 0


def test_senders_that_give_up_leave_no_socket_behind(embedded, start):
    embedded.stop()
    daemon = start({"coils": COILS | {"linger": "1ms"}}, broker=embedded, spool={"max_size": "64KiB"})
    count = fill(daemon)

    def connections():
        return daemon.metric("ingestd_feed_connections", feed="lines")

    for n in range(count, count + 150):
        with daemon.connect() as connection:
            connection.sendall(f"coils,coil_id=PF1 value={n} {n}\n".encode())
            if n % 3 == 0:
                connection.shutdown(socket.SHUT_WR)
            elif n % 3 == 1:
                eventually(lambda: connections() > 0)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    eventually(lambda: daemon.sockets() < 20)
    embedded.start()
    eventually(lambda: connections() == 0)
    daemon.flush()
    assert daemon.tiered("coils") == list(range(count + 150))


def test_a_flood_of_bad_input_leaves_room_for_good(embedded, start):
    embedded.stop()
    daemon = start({"coils": COILS}, broker=embedded, spool={"max_size": "8MiB"})
    daemon.send(
        b"".join(b"nonsense\ncoils,coil_id=PF1 value=x\ncoils,coil_id=PF1 value=%d %d\n" % (n, n) for n in range(50000))
    )
    assert daemon.metric("ingestd_dead_letters_total") == 100000
    assert daemon.metric("ingestd_samples_lost_total", feed="lines", reason="dead_letter_no_room") > 0
    count = fill(daemon, 50000)
    assert count * 16 > 4 * 2**20
    embedded.start()
    daemon.flush()
    assert daemon.tiered("coils") == list(range(count))


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], capture_output=True).returncode:
        assert not os.environ.get("CI"), "CI must be able to mount"
        pytest.skip("needs the right to mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_corrupts_nothing(small_disk, embedded, start):
    embedded.stop()
    daemon = start({"coils": COILS}, broker=embedded, data_dir=str(small_disk / "data"), cold={"url": "cold"})
    assert "larger than its disk" in daemon.log
    count = fill(daemon)
    with open(small_disk / "ballast", "wb", buffering=0) as ballast, pytest.raises(OSError):
        while True:
            ballast.write(bytes(4096))
    daemon.kill()
    daemon.start()
    daemon.write("coils,coil_id=PF1 value=-1", expect=503)
    embedded.start()
    daemon.flush()
    daemon.write(f"coils,coil_id=PF1 value={count} {count}")
    daemon.restart().flush()
    assert daemon.tiered("coils") == list(range(count + 1))
    assert daemon.metric("ingestd_spool_damaged_bytes_total") == 0
