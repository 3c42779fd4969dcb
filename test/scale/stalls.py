"""Callers that stop halfway, and input that is all bad."""

import contextlib
import gzip
import time

from harness.daemon import COILS, COUNTS
from harness.process import eventually

from . import data
from .memory import store_shot
from .rig import PART, seconds_of
from .topics import await_topics, declared


def stalled_uploads(rig):
    """Callers send 310 kB of a longer body, and then nothing. Another posts 310 kB."""
    body = "".join(f"coils,coil_id=c value=1 {step}\n" for step in range(10**6, 10**6 + 9700))
    with rig.daemon({"coils": COILS}) as daemon, contextlib.ExitStack() as stalled:
        alone = seconds_of(lambda: data.write(daemon, body), times=21)
        for more, count in ((2, 2), (1998, 2000)):
            for _ in range(more):
                head = "POST /write HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 1000000\r\n\r\n"
                stalled.enter_context(daemon.connect_http()).sendall((head + body).encode())
            time.sleep(2)  # for the daemon to read what they sent
            beside = seconds_of(lambda: data.write(daemon, body), times=21)
            rig.grows(f"alone, and beside {count:,} of them", alone * 1000, beside * 1000, PART, "ms")
        stalled.close()
        assert data.count_and_sum(daemon, "coils") == (63 * 9700, 63 * 9700)
        rig.resident("the daemon", daemon)


def stalled_readers(rig):
    """200 callers ask for 138 MB of CSV, and read none of it. Another reads the same samples."""
    with rig.daemon({"counts": COUNTS}, {"adc": data.digitizer(48)}) as daemon, contextlib.ExitStack() as stalled:
        read = store_shot(daemon)
        alone = seconds_of(lambda: read(0), times=7)
        readers = [stalled.enter_context(daemon.connect_http()) for _ in range(200)]
        for reader in readers:
            reader.sendall(f"GET /v1/samples/{daemon.topic('counts')} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n".encode())
        began = time.monotonic()
        eventually(lambda: daemon.cpu_of(lambda: time.sleep(1)) < 0.05)
        rig.grows("alone, and beside them", alone * 1000, seconds_of(lambda: read(0), times=7) * 1000, PART, "ms")
        eventually(lambda: daemon.metric("ingestd_memory_held_bytes", use="reads") == 0, 300)
        rig.at_most("all are cut off after", time.monotonic() - began, 120, "s")
        assert all(map(refused_or_reset, readers))
        rig.resident("the daemon", daemon)


def refused_or_reset(connection):
    """One that found no memory is told to come again. No other may take its end for that of the answer."""
    try:
        if connection.recv(12).endswith(b" 503"):
            return True
        while connection.recv(1 << 20):
            pass
    except ConnectionResetError:
        return True
    return False


def bad_lines(rig):
    """A small gzip body holds a great many lines of `x`. It is compared with as many good lines."""

    def cpu_of_posts(daemon, body, times, status):
        request = {"data": gzip.compress(body), "headers": {"Content-Encoding": "gzip"}}
        before = daemon.cpu()
        for _ in range(times):
            response = data.ask(daemon, "POST", "/write", **request)
            assert response.status_code == status, response.text[:1000]
        daemon.published()
        return daemon.cpu() - before

    for bodies in (1, 10):
        with rig.daemon({"coils": COILS}) as daemon:
            count, letters_before = bodies * 1_500_000, unrouted_lines(daemon, b"x")
            good = cpu_of_posts(daemon, b"coils,coil_id=c value=1 1\n" * 750_000, 2 * bodies, 204)
            bad = cpu_of_posts(daemon, b"x\n" * 1_500_000, bodies, 400)
            assert unrouted_lines(daemon, b"x") - letters_before == count
            rig.grows(f"{count:,} good lines, and as many bad", good, bad, PART, "CPU s")


def unrouted_lines(daemon, mark):
    return sum(letter.value.count(mark) for letter in daemon.letters())


def unknown_names(rig):
    """Each of 100,000 lines names another topic that is not declared, for which the daemon might seek a near name."""
    body = "".join(f"coil{number},coil_id=c value=1\n" for number in range(100_000))

    def measure(topics):
        with rig.daemon(declared(topics)) as daemon:
            await_topics(daemon)
            before, spent = unrouted_lines(daemon, b"coil_id"), daemon.cpu()
            assert data.ask(daemon, "POST", "/write", data=body).status_code == 400
            spent = daemon.cpu() - spent
            assert unrouted_lines(daemon, b"coil_id") - before == 100_000
            return spent

    rig.grows("with 20 and with 200 topics", measure(20), measure(200), PART, "CPU s")


CASES = [stalled_uploads, stalled_readers, bad_lines, unknown_names]
