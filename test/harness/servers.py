"""mosquitto, softIoc, Kerberos and SeaweedFS, on loopback."""

import contextlib
import json
import os
import subprocess
import uuid

import boto3
import botocore.config
import botocore.exceptions
import paho.mqtt.client as mqtt

from .process import SERVERS, Process, accepts, eventually, free_port

KERBEROS = SERVERS.parent / "runtimes" / "sbin"


class Mosquitto(Process):
    """It keeps nothing across a restart, unless the settings say so."""

    def __init__(self, folder, *settings):
        super().__init__(folder / "mosquitto.log")
        self.port, self.file = free_port(), folder / "mosquitto.conf"
        self.url = f"mqtt://127.0.0.1:{self.port}"
        lines = [f"listener {self.port} 127.0.0.1", "allow_anonymous true", "max_queued_messages 0", "user root"]
        self.file.write_text("\n".join([*lines, "log_type all", *settings, ""]))

    def start(self):
        self.spawn(SERVERS / "sbin" / "mosquitto", "-c", self.file)
        self.wait_until(lambda: accepts(self.port))
        return self

    def subscribed(self, times=1):
        eventually(lambda: self.log.count("Sending SUBACK") >= times)

    def publish(self, *messages, qos=1, retain=False):
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        eventually(client.is_connected)
        for sent in [client.publish(topic, payload, qos, retain) for topic, payload in messages]:
            sent.wait_for_publish(60)
        client.disconnect()
        client.loop_stop()


class SoftIoc(Process):
    """An IOC that serves Channel Access. The program softIocPVA also serves PVAccess."""

    def __init__(self, folder, records, program="softIoc"):
        super().__init__(folder / "ioc.log")
        self.port, self.file = free_port(), folder / "records.db"
        self.file.write_text(records)
        self.env = {
            "EPICS_CA_SERVER_PORT": str(self.port),
            "EPICS_CA_REPEATER_PORT": str(free_port()),
            "EPICS_CA_AUTO_ADDR_LIST": "NO",
            "EPICS_CA_ADDR_LIST": "127.0.0.1",
            "EPICS_CAS_INTF_ADDR_LIST": "127.0.0.1",
            "EPICS_CAS_AUTO_BEACON_ADDR_LIST": "NO",
            "EPICS_CAS_BEACON_ADDR_LIST": "127.0.0.1",
            "EPICS_PVA_SERVER_PORT": str(free_port()),
            "EPICS_PVA_BROADCAST_PORT": str(free_port()),
            "EPICS_PVA_AUTO_ADDR_LIST": "NO",
            "EPICS_PVA_ADDR_LIST": "127.0.0.1",
            "EPICS_PVAS_INTF_ADDR_LIST": "127.0.0.1",
            "EPICS_PVAS_AUTO_BEACON_ADDR_LIST": "NO",
            "EPICS_PVAS_BEACON_ADDR_LIST": "127.0.0.1",
        }
        self.program = program
        (self.programs,) = (SERVERS / "epics" / "bin").iterdir()

    def start(self):
        starts = self.log.count("All initialization complete") if self.log_file.exists() else 0
        self.spawn(self.programs / self.program, "-S", "-d", self.file, env=self.env)
        self.wait_until(lambda: self.log.count("All initialization complete") > starts)
        return self

    def tool(self, name, *arguments):
        # With no PATH they cannot leave a caRepeater behind.
        command = [self.programs / name, "-w", "30", *map(str, arguments)]
        env = os.environ | self.env | {"PATH": "/nonexistent", "TZ": "UTC"}
        return subprocess.run(command, env=env, capture_output=True, check=True, text=True).stdout

    def put(self, *arguments):
        self.tool("caput", "-c", *arguments)


class Realm(Process):
    """A key distribution centre of MIT Kerberos."""

    name = "TESTS.INVALID"

    def __init__(self, folder):
        super().__init__(folder / "kdc.log")
        self.folder, self.port, self.config = folder, free_port(), folder / "krb5.conf"
        address = f"127.0.0.1:{self.port}"
        self.config.write_text(
            f"[libdefaults]\n default_realm = {self.name}\n dns_lookup_kdc = false\n udp_preference_limit = 1\n"
            f"[realms]\n {self.name} = {{\n  kdc = {address}\n  kdc_listen = {address}\n  kdc_tcp_listen = {address}\n"
            f"  database_name = {folder}/principals\n  key_stash_file = {folder}/stash\n }}\n"
        )
        self.env = {"KRB5_CONFIG": str(self.config), "KRB5_KDC_PROFILE": str(self.config)}
        self._tool("kdb5_util", "create", "-s", "-P", "not-a-secret")

    def _tool(self, name, *arguments):
        subprocess.run([KERBEROS / name, *arguments], env=os.environ | self.env, capture_output=True, check=True)

    def add(self, principal, password):
        self._tool("kadmin.local", "addprinc", "-pw", password, principal)

    def keytab(self, principal):
        file = self.folder / f"{principal.partition('/')[0]}.keytab"
        self._tool("kadmin.local", "addprinc", "-randkey", principal)
        self._tool("kadmin.local", "ktadd", "-k", file, principal)
        return str(file)

    def start(self):
        self.spawn(KERBEROS / "krb5kdc", "-n", env=self.env)
        self.wait_until(lambda: accepts(self.port))
        return self


class Seaweed(Process):
    bucket, access_key, secret_key = "archive", "tests", "not-a-secret"

    def __init__(self, folder):
        super().__init__(folder / "seaweed.log")
        self.folder, self.port = folder / "seaweed", free_port()
        self.folder.mkdir()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        credentials = [{"accessKey": self.access_key, "secretKey": self.secret_key}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.flags = [f"-dir={self.folder}", f"-s3.config={self.folder / 's3.json'}", f"-s3.port={self.port}"]
        for port in "master.port", "volume.port", "filer.port":
            self.flags += [f"-{port}={free_port()}", f"-{port}.grpc={free_port()}"]
        self.flags += [f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
        self.flags += [f"-{part}.localSocket={self.folder / part}.sock" for part in ("s3", "filer")]
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        once = botocore.config.Config(retries={"total_max_attempts": 1}, read_timeout=10, proxies={})
        keys = {"aws_access_key_id": self.access_key, "aws_secret_access_key": self.secret_key}
        self.client = boto3.client("s3", "us-east-1", endpoint_url=self.endpoint, config=once, **keys)

    def start(self):
        if not self.running:
            local = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false"]
            small = ["-master.volumeSizeLimitMB=256", "-volume.max=30", "-volume.minFreeSpace=100MiB"]
            self.spawn(SERVERS / "bin" / "weed", "server", "-s3", *local, *small, *self.flags)
            self.wait_until(self._writable, timeout=180)
        return self

    def _writable(self):
        with contextlib.suppress(botocore.exceptions.ClientError, botocore.exceptions.BotoCoreError):
            if not self.client.list_buckets().get("Buckets"):
                self.client.create_bucket(Bucket=self.bucket)
            # A new server takes its first write at once, and holds up the next until it is 15 s old.
            return [self.client.put_object(Bucket=self.bucket, Key=f"ready{n}", Body=bytes(100_000)) for n in (1, 2)]

    def cold(self):
        """The settings of a new, empty store."""
        login = {"endpoint": self.endpoint, "access_key": self.access_key, "secret_key": self.secret_key}
        return {"url": f"s3://{self.bucket}/site/{uuid.uuid4()}", "s3": login}

    def mirror(self, url, folder):
        prefix = url.removeprefix(f"s3://{self.bucket}/") + "/"
        for page in self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix):
            for found in page.get("Contents", []):
                if not (copy := folder / found["Key"].removeprefix(prefix)).exists():
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(self.client.get_object(Bucket=self.bucket, Key=found["Key"])["Body"].read())
        return folder
