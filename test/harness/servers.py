"""mosquitto and softIoc, on loopback."""

import os
import subprocess

import paho.mqtt.client as mqtt

from .process import SERVERS, Process, accepts, eventually, free_port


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
    def __init__(self, folder, records):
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
        }
        (self.programs,) = (SERVERS / "epics" / "bin").iterdir()

    def start(self):
        starts = self.log.count("All initialization complete") if self.log_file.exists() else 0
        self.spawn(self.programs / "softIoc", "-S", "-d", self.file, env=self.env)
        self.wait_until(lambda: self.log.count("All initialization complete") > starts)
        return self

    def tool(self, name, *arguments):
        # With no PATH they cannot leave a caRepeater behind.
        command = [self.programs / name, "-w", "30", *map(str, arguments)]
        env = os.environ | self.env | {"PATH": "/nonexistent", "TZ": "UTC"}
        return subprocess.run(command, env=env, capture_output=True, check=True, text=True).stdout

    def put(self, *arguments):
        self.tool("caput", "-c", *arguments)
