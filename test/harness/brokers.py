"""Apache Kafka, and the embedded broker on its own."""

import subprocess

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from .daemon import run
from .process import BINARY, ROOT, Process, accepts, eventually, free_port
from .proxy import Proxy

JVM = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx768m"]
JAVA = [*JVM, "-cp", f"{ROOT}/.cache/kafka/*", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
CLUSTER_ID = "aW5nZXN0ZC10ZXN0cy0wMQ"
PASSWORD = "correct-horse"


def admin(addresses):
    return AdminClient({"bootstrap.servers": ",".join(addresses), "log_level": 0})


class Embedded(Process):
    def __init__(self, folder):
        super().__init__(folder / "broker.log")
        self.data = folder / "broker-data"
        self.port = free_port()
        self.addresses = [f"127.0.0.1:{self.port}"]

    def start(self):
        self.spawn(BINARY, "broker", "--listen", self.addresses[0], "--data", self.data)
        self.wait_until(lambda: accepts(self.port))
        return self


class Node(Process):
    def __init__(self, folder, number):
        super().__init__(folder / f"kafka{number}.log")
        self.number = number
        self.data = folder / f"kafka{number}"
        self.properties = folder / f"kafka{number}.properties"
        self.port, self.controller_port, self.options = free_port(), free_port(), []

    def start(self):
        self.spawn(*JAVA, *self.options, "kafka.Kafka", self.properties)


class Apache:
    """A KRaft cluster. Given certificates, its node also listens for SASL over TLS, and for client certificates."""

    users = (("daq", 256), ("daq", 512))

    def __init__(self, folder, nodes=1, certificates=None, proxied=False, hurried=True):
        self.hurried = hurried
        self.nodes = [Node(folder, number + 1) for number in range(nodes)]
        self.addresses = [f"127.0.0.1:{node.port}" for node in self.nodes]
        self.sasl_port, self.mutual_tls_port = free_port(), free_port()
        for node in self.nodes:
            node.proxy = Proxy(free_port()) if proxied else None
            properties = self._properties(node, certificates)
            node.properties.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
            users = [f"--add-scram=SCRAM-SHA-{bits}=[name={name},password={PASSWORD}]" for name, bits in self.users]
            command = [*JAVA, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", node.properties, *users]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    @property
    def proxied_addresses(self):
        return [f"127.0.0.1:{node.proxy.port}" for node in self.nodes]

    def _properties(self, node, certificates):
        ports = {"BROKER": node.port}
        if certificates:
            ports |= {"SASL": self.sasl_port, "MUTUAL": self.mutual_tls_port}
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())
        advertised = listeners
        if node.proxy:
            listeners += f",PROXIED://127.0.0.1:{node.proxy.target_port}"
            advertised += f",PROXIED://127.0.0.1:{node.proxy.port}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": node.number,
            "controller.quorum.voters": ",".join(f"{n.number}@127.0.0.1:{n.controller_port}" for n in self.nodes),
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{node.controller_port}",
            "advertised.listeners": advertised,
            "inter.broker.listener.name": "BROKER",
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": (
                "BROKER:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL"
            ),
            "log.dirs": node.data,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": len(self.nodes),
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": len(self.nodes),
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "log.index.size.max.bytes": 1 << 18,
        }
        if self.hurried:  # so that tests need not wait minutes for compaction, expiry or a restarted node
            properties |= {
                "log.cleaner.backoff.ms": 500,
                "log.retention.check.interval.ms": 1000,
                "log.initial.task.delay.ms": 1000,
                "broker.heartbeat.interval.ms": 500,
                "broker.session.timeout.ms": 4000,
            }
        if certificates:
            module = "org.apache.kafka.common.security"
            properties |= {
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": certificates / "broker.pem",
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": certificates / "ca.pem",
                "listener.name.mutual.ssl.client.auth": "required",
                "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
                "listener.name.sasl.plain.sasl.jaas.config": (
                    f'{module}.plain.PlainLoginModule required user_daq="{PASSWORD}";'
                ),
                "listener.name.sasl.scram-sha-256.sasl.jaas.config": f"{module}.scram.ScramLoginModule required;",
                "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{module}.scram.ScramLoginModule required;",
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "allow.everyone.if.no.acl.found": "true",
                "super.users": "User:ANONYMOUS",
            }
        return properties

    def start(self):
        for node in self.nodes:
            if not node.running:
                node.start()
        for node in self.nodes:
            node.wait_until(lambda node=node: accepts(node.port), timeout=180)
        eventually(self._complete, timeout=180)
        return self

    def _complete(self):
        try:
            return len(admin(self.addresses).list_topics(timeout=2).brokers) == len(self.nodes)
        except KafkaException:
            return False

    def kill(self):
        for node in self.nodes:
            node.kill()


class Federated(Apache):
    """Lets in those who have a ticket of a realm, or a token. It does not check a token's signature."""

    def __init__(self, folder, realm):
        self.realm = realm
        super().__init__(folder)
        self.nodes[0].options = [f"-Djava.security.krb5.conf={realm.config}"]

    def _properties(self, node, certificates):
        properties, listener = super()._properties(node, None), f",LOGIN://127.0.0.1:{self.sasl_port}"
        properties["listeners"] += listener
        properties["advertised.listeners"] += listener
        properties["listener.security.protocol.map"] += ",LOGIN:SASL_PLAINTEXT"
        return properties | {
            "sasl.enabled.mechanisms": "GSSAPI,OAUTHBEARER",
            "sasl.kerberos.service.name": "kafka",
            "listener.name.login.gssapi.sasl.jaas.config": (
                "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true isInitiator=false "
                f'keyTab="{self.realm.keytab("kafka/127.0.0.1")}" principal="kafka/127.0.0.1@{self.realm.name}";'
            ),
            "listener.name.login.oauthbearer.sasl.jaas.config": (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="broker";'
            ),
        }


ROLES = {role: role for role in ("sender", "analyst", "proposer", "approver", "operator", "actuator", "auditor")}
ROLES |= {part: f"daemon.{part}" for part in ("ingest", "tier", "serve", "gate")}
ROLES |= {"whole": ["daemon.ingest", "daemon.tier", "daemon.serve", "daemon.gate"]}
ROLES |= {"narrow": ["sender", "analyst"], "stranger": None}


class Guarded(Apache):
    """Denies by default to those who log in with SCRAM. Its other listeners let the tests see everything."""

    users = tuple((name, 256) for name in (*ROLES, "admin"))

    def __init__(self, folder):
        super().__init__(folder, proxied=True)
        self.sasl_addresses = [f"127.0.0.1:{self.sasl_port}"]

    def _properties(self, node, certificates):
        properties, listener = super()._properties(node, None), f",SCRAM://127.0.0.1:{self.sasl_port}"
        properties["listeners"] += listener
        properties["advertised.listeners"] += listener
        properties["listener.security.protocol.map"] += ",SCRAM:SASL_PLAINTEXT"
        return properties | {
            "sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "listener.name.scram.scram-sha-256.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:admin;User:ANONYMOUS",
        }

    def sasl(self, user):
        return {"mechanism": "scram-sha-256", "user": user, "password": PASSWORD}

    def login(self, user):
        protocol = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "SCRAM-SHA-256", "log_level": 0}
        return protocol | {
            "bootstrap.servers": self.sasl_addresses[0],
            "sasl.username": user,
            "sasl.password": PASSWORD,
        }

    def as_administrator(self, *arguments):
        return run(*arguments, "--user", "admin", env={"INGESTD_KAFKA_PASSWORD": PASSWORD})
