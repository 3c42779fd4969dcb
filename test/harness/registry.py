"""Apicurio's schema registry, through its Confluent API."""

import json

import requests

from .brokers import JVM
from .process import ROOT, Process, free_port


class Registry(Process):
    def __init__(self, folder):
        super().__init__(folder / "registry.log")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/apis/ccompat/v6"

    def start(self):
        (jar,) = (ROOT / ".cache" / "registry").glob("*-runner.jar")
        settings = ["quarkus.http.host=127.0.0.1", f"quarkus.http.port={self.port}"]
        self.spawn(*JVM, *(f"-D{setting}" for setting in settings), "-jar", jar)
        self.wait_until(lambda: requests.get(f"{self.url}/subjects", timeout=60).ok, timeout=180)
        return self

    def latest(self, topic):
        answer = requests.get(f"{self.url}/subjects/{topic}-value/versions/latest", timeout=60)
        return json.loads(answer.json()["schema"]) if answer.ok else None
