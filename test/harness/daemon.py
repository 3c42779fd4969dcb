"""One ingestd, driven as its users drive it."""

import copy
import io
import json
import os
import re
import signal
import socket
import subprocess

import duckdb
import pyarrow as pa
import requests

from . import records
from .process import BINARY, Process, eventually, free_port

FLOAT = {"type": "float64"}
COILS = {"class": "measurement", "key": "coil_id", "fields": {"value": {"type": "float64", "unit": "A"}}}
COUNTS = {"class": "measurement", "key": "coil_id", "counts": {"type": "int16", "unit": "V"}}
FLUX = {"class": "measurement", "key": "shot_id", "labels": ["detector"], "fields": {"value": FLOAT}}
PLUG = {"class": "state", "key": "cell_id", "fields": {"field": FLOAT, "ion_temp": FLOAT}, "tier_after": "4h"}


def frames(*keys, topic="counts", **settings):
    channels = [key if isinstance(key, dict) else {"key": key} for key in keys]
    return {"type": "frames", "topic": topic, "sample": "int16le", "rate": 1000, "channels": channels} | settings


def over_udp(feed):
    return feed | {"listen": f"udp://127.0.0.1:{free_port()}"}


def run(*arguments, env=None, cwd=None):
    command = [str(word) for word in (BINARY, *arguments)]
    return subprocess.run(command, capture_output=True, timeout=120, env=os.environ | (env or {}), cwd=cwd)


class Daemon(Process):
    """Tests name topics by their last segment, which is also their alias. There is always a feed named lines."""

    def __init__(self, folder, machine, topics, feeds=None, brokers=None, env=None, seaweed=None, **settings):
        folder.mkdir(exist_ok=True)
        super().__init__(folder / "daemon.log")
        self.machine, self.env, self.token = machine, env, ""
        self.file, self.seaweed = folder / "ingestd.yaml", seaweed
        self.http_port = free_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.brokers = brokers or [f"127.0.0.1:{free_port()}"]
        self.session = requests.Session()
        self.session.trust_env = False
        self.config = {"http": {"listen": f"127.0.0.1:{self.http_port}"}, "topics": {}, "feeds": {}} | settings
        kafka = {"brokers": brokers} if brokers else {"embedded": {"listen": self.brokers[0]}}
        self.config["kafka"] = kafka | settings.get("kafka", {})
        self.data = folder / self.config.get("data_dir", "data")
        for name, topic in topics.items():
            self.declare(name, topic)
        for name, feed in ({"lines": {"type": "line_protocol"}} | (feeds or {})).items():
            self.add_feed(name, feed)

    @property
    def cold(self):
        """The store's folder, or a copy of its bucket as that is now."""
        url = self.config.get("cold", {}).get("url", self.data / "cold")
        return self.seaweed.mirror(url, self.file.parent / "mirror") if self.seaweed else self.file.parent / url

    def topic(self, name):
        if name in ("proposals", "commands", "audit", "shots"):
            return f"{self.machine}.{name}"
        return name if "." in name else f"{self.machine}.diag.{name}"

    def declare(self, name, topic):
        aliases = {"aliases": [name]} if topic["class"] in ("measurement", "state") else {}
        self.config["topics"][self.topic(name)] = aliases | copy.deepcopy(topic)

    def declared(self, name):
        return self.config["topics"][self.topic(name)]

    def add_feed(self, name, feed):
        listens = "dial" not in feed and feed["type"] not in ("epics", "mqtt", "opcua")
        self.config["feeds"][name] = ({"listen": f"tcp://127.0.0.1:{free_port()}"} if listens else {}) | feed

    def write_config(self):
        self.file.write_text(json.dumps(self.config, indent=1))

    def start(self):
        self.write_config()
        self.spawn(BINARY, "run", "-c", self.file, env=self.env)
        self.wait_until(lambda: self.get("/readyz").ok)
        return self

    def restart(self):
        assert self.stop() == 0
        return self.start()

    def reload(self, text=None):
        """Returns the error, or None."""
        before = self.status()["last_reload"]
        self.file.write_text(text) if text else self.write_config()
        self.signal(signal.SIGHUP)
        return eventually(lambda: (now := self.status()["last_reload"]) != before and now).get("error")

    def request(self, method, path, **options):
        if self.token and "auth" not in options and "?p=" not in path:
            options["headers"] = {"Authorization": f"Bearer {self.token}"} | options.get("headers", {})
        return self.session.request(method, self.url + path, timeout=120, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def write(self, *lines, expect=204, **parameters):
        response = self.request("POST", "/api/v2/write", data="\n".join(lines).encode(), params=parameters)
        assert expect in (None, response.status_code), response.text
        return response

    def post(self, name, rows, expect=204):
        rows = rows.to_pylist() if isinstance(rows, pa.Table) else rows
        body = rows if isinstance(rows, bytes) else json.dumps(rows).encode()
        path = f"/v1/samples/{self.topic(name)}"
        response = self.request("POST", path, data=body, headers={"Content-Type": "application/json"})
        assert expect in (None, response.status_code), response.text
        return response

    def emit(self, event_type, event_id, expect=204, **attributes):
        event = {"specversion": "1.0", "source": "tests", "type": event_type, "id": str(event_id)} | attributes
        response = self.request(
            "POST", "/v1/events", json=event, headers={"Content-Type": "application/cloudevents+json"}
        )
        assert expect in (None, response.status_code), response.text
        return response

    def feed_port(self, feed):
        return int(self.config["feeds"][feed]["listen"].rpartition(":")[2])

    def connect(self, feed="lines"):
        connection = socket.create_connection(("127.0.0.1", self.feed_port(feed)), timeout=120)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def datagrams(self, feed):
        sender = socket.socket(type=socket.SOCK_DGRAM)
        sender.connect(("127.0.0.1", self.feed_port(feed)))
        return sender

    def connect_http(self):
        return socket.create_connection(("127.0.0.1", self.http_port), timeout=120)

    def sockets(self):
        listing = subprocess.run(["ls", "-l", f"/proc/{self.child.pid}/fd"], capture_output=True)
        return listing.stdout.count(b"socket:")

    def send(self, data, feed="lines"):
        """Returns once the daemon has read it all and hung up."""
        with self.connect(feed) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(1) == b""

    def run(self, *arguments):
        return run(*arguments, env={"INGESTD_URL": self.url, "INGESTD_TOKEN": self.token} | (self.env or {}))

    def cli(self, *arguments):
        result = self.run(*arguments)
        assert (result.returncode, result.stderr.decode()) == (0, ""), result.stderr.decode()
        return result.stdout

    def flush(self):
        self.cli("flush")

    def shot(self, moment, shot, at=None):
        self.cli("shot", moment, self.machine, shot, *([] if at is None else ["--at", at]))

    def read(self, name, *flags):
        stream = self.cli("read", self.topic(name), "--format", "arrow", *flags)
        return with_nanoseconds(pa.ipc.open_stream(io.BytesIO(stream)).read_all())

    def values(self, name, *flags, column="value"):
        return self.read(name, *flags)[column].to_pylist()

    def own_events(self, name):
        """The subject and data of each."""
        self.flush()
        found = records.consume(
            self.brokers, f"{self.config.get('events', {}).get('prefix', 'local.ingestd')}.daq.{name}"
        )
        return [(record.key, json.loads(record.value)) for record in found]

    def state(self, name, *key):
        return json.loads(self.cli("state", self.topic(name), *key))

    def status(self):
        return self.get("/v1/status").json()

    def problem(self, text):
        return any(text in problem for problem in self.status()["problems"])

    def metric(self, name, **labels):
        """The sum over every series of a metric that has those labels."""
        if "topic" in labels:
            labels["topic"] = self.topic(labels["topic"])
        found = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.get("/metrics").text, re.MULTILINE)
        return sum(float(value) for given, value in found if all(f'{n}="{v}"' in given for n, v in labels.items()))

    def samples_accepted(self):
        """Those of every topic but the dead letters and the shots."""
        series = r'^ingestd_samples_accepted_total\{topic="([^"]*)"\} (\S+)$'
        found = re.findall(series, self.get("/metrics").text, re.MULTILINE)
        return sum(float(count) for topic, count in found if not re.match(r"dlq\.|[^.]*\.shots$", topic))

    def accepted(self, count):
        eventually(lambda: self.samples_accepted() >= count)

    def published(self):
        eventually(lambda: self.metric("ingestd_spool_bytes") == 0)

    def files(self, name):
        return sorted((self.cold / self.topic(name)).glob("**/*.parquet"))

    def sql(self, name, query):
        source = f"read_parquet('{self.cold / self.topic(name)}/**/*.parquet', union_by_name = true)"
        with duckdb.connect() as database:
            return with_nanoseconds(database.sql(f"with samples as (from {source}) {query}").to_arrow_table())

    def tiered(self, name, column="value"):
        return self.sql(name, f'select "{column}" from samples order by time')[column].to_pylist()

    def records(self, name):
        return records.consume(self.brokers, self.topic(name))

    def letters(self, name=None):
        self.flush()
        return records.consume(self.brokers, f"dlq.{self.topic(name) if name else 'unrouted'}")


def with_nanoseconds(table):
    """Python's datetime would drop the last three digits."""
    if "time" not in table.column_names:
        return table
    assert table["time"].type == pa.timestamp("ns")
    return table.set_column(table.column_names.index("time"), "time", table["time"].cast(pa.int64()))
