"""Who can reach the API and the socket feeds."""

import contextlib
import socket
import ssl

import pytest
import requests

from harness.daemon import COILS, COUNTS, frames, run


def line(value):
    return f"coils,coil_id=a value={value}\n".encode()


def send_and_wait(connection, data):
    with connection, contextlib.suppress(OSError):
        connection.sendall(data)
        socket.socket.shutdown(connection, socket.SHUT_WR)
        while connection.recv(1024):
            pass


def test_the_api_over_tls(make_daemon, certificates):
    daemon, pem, ca = make_daemon({"coils": COILS}), str(certificates / "broker.pem"), str(certificates / "ca.pem")
    daemon.config["http"]["tls"] = {"cert": pem, "key": pem}
    plain, daemon.url, daemon.session.verify = daemon.url, daemon.url.replace("http", "https"), ca
    daemon.start().write("coils,coil_id=a value=1")
    assert run("status", "--url", daemon.url, env={"SSL_CERT_FILE": ca}).returncode == 0
    assert "certificate" in run("status", "--url", daemon.url).stderr.decode()
    assert requests.get(plain + "/healthz", timeout=60).status_code == 400


def test_a_feed_is_limited_to_addresses_or_certificates(start, certificates):
    pem, ca = str(certificates / "broker.pem"), str(certificates / "ca.pem")
    feeds = {
        "near": {"type": "line_protocol", "allow": ["127.0.0.2", "127.0.1.0/24"]},
        "mutual": {"type": "line_protocol", "tls": {"cert": pem, "key": pem, "client_ca": ca, "clients": ["client"]}},
    }
    daemon = start({"coils": COILS}, feeds)
    for value, source in enumerate(["127.0.0.1", "127.0.0.2", "127.0.1.9"]):
        send_and_wait(socket.create_connection(("127.0.0.1", daemon.feed_port("near")), 60, (source, 0)), line(value))
    send_and_wait(daemon.connect("mutual"), line(3))
    for value, name in enumerate([None, "broker.pem", "client.pem"], 4):
        context = ssl.create_default_context(cafile=ca)
        if name:
            context.load_cert_chain(certificates / name)
        with contextlib.suppress(OSError):
            send_and_wait(context.wrap_socket(daemon.connect("mutual"), server_hostname="127.0.0.1"), line(value))
    daemon.accepted(3)
    assert daemon.values("coils") == [1, 2, 6]
    assert daemon.metric("ingestd_feed_refused_connections_total") == 4


def test_a_web_page_cannot_write(start):
    daemon = start({"coils": COILS, "counts": COUNTS}, {"adc": frames("M1", "M2")})
    rebound = f"evil.example:{daemon.http_port}"
    for headers in (
        {"Origin": "https://evil.example", "Sec-Fetch-Site": "cross-site"},
        {"Origin": "null"},
        {"Origin": f"http://{rebound}", "Host": rebound},
    ):
        assert daemon.request("POST", "/write", data=line(1), headers=headers).status_code == 403
    for feed in ("lines", "adc"):
        for scheme in ("http", "https"):
            with pytest.raises(requests.ConnectionError):
                daemon.session.post(f"{scheme}://127.0.0.1:{daemon.feed_port(feed)}/", b"\n" + line(2), timeout=60)
    assert daemon.letters() == []
    assert daemon.samples_accepted() == 0
