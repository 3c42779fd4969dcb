"""Servers of asyncua and pymodbus, each on a loop of its own."""

import asyncio
import datetime
import ipaddress
import threading

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import NameOID
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from .process import free_port


class Looped:
    def __init__(self):
        self.port, self.loop, self.server = free_port(), asyncio.new_event_loop(), None
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(60)

    def start(self, **settings):
        self.run(self._start(**settings))
        return self

    def stop(self):
        if self.server:
            self.run(self._stop())
        self.server = None


class Meter(Looped):
    """Every table starts at address 0."""

    async def _start(self, words, bits=(True, False)):
        def tables(device):
            truths = [[SimData(0, values=list(each), datatype=DataType.BITS)] for each in (bits, bits[::-1])]
            numbers = [[SimData(0, values=each, datatype=DataType.REGISTERS)] for each in (words, [device])]
            return SimDevice(device, (*truths, *numbers))

        self.server = ModbusTcpServer([tables(1), tables(7)], address=("127.0.0.1", self.port))
        await self.server.serve_forever(background=True)

    async def _stop(self):
        await self.server.shutdown()


def write_identity(folder, name):
    """Returns the files of a self-signed certificate and its key."""
    key, now, day = rsa.generate_private_key(65537, 2048), datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    names = [x509.UniformResourceIdentifier(f"urn:{name}"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(x509.SubjectAlternativeName(names), critical=False).sign(key, hashes.SHA256())
    pem, files = serialization.Encoding.PEM, (folder / f"{name}.pem", folder / f"{name}-key.pem")
    files[0].write_bytes(signed.public_bytes(pem))
    files[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return tuple(map(str, files))


class Users:
    def __init__(self):
        self.seen = []

    def get_user(self, _, username=None, password=None, certificate=None):
        self.seen.append(username or "certificate")
        return User(role=UserRole.User) if (password == "hush" if username else certificate) else None


class Plc(Looped):
    """Its nodes are ns=2;s=NAME. T1 is in kelvins."""

    @property
    def url(self):
        return f"opc.tcp://127.0.0.1:{self.port}"

    async def _start(self, values, identity=None, historized=()):
        self.users = Users()
        self.server, self.nodes = Server(user_manager=self.users if identity else None), {}
        await self.server.init()
        self.server.set_endpoint(self.url)
        policies = ua.SecurityPolicyType
        self.server.set_security_policy([policies.NoSecurity])
        if identity:
            await self.server.set_application_uri("urn:plc")
            await self.server.load_certificate(identity[0])
            await self.server.load_private_key(identity[1])
            self.server.set_security_policy([policies.Basic256Sha256_Sign, policies.Basic256Sha256_SignAndEncrypt])
        space = await self.server.register_namespace("urn:plant")
        folder = await self.server.nodes.objects.add_object(space, "Cryo")
        for name, value in values.items():
            self.nodes[name] = await folder.add_variable(ua.NodeId(name, space), f"{space}:{name}", value)
        kelvin = ua.EUInformation(DisplayName=ua.LocalizedText("K"))
        await self.nodes["T1"].add_property(ua.NodeId("T1.unit", space), "0:EngineeringUnits", kelvin)
        await self.server.start()
        for name in historized:
            await self.server.historize_node_data_change(self.nodes[name], period=None)

    async def _stop(self):
        await self.server.stop()

    def put(self, name, value, status=ua.StatusCodes.Good, at=None):
        at = at or datetime.datetime.now(datetime.UTC)
        news = ua.DataValue(ua.Variant(value), ua.StatusCode(status), SourceTimestamp=at)
        self.run(self.server.write_attribute_value(self.nodes[name].nodeid, news))

    def forget_subscriptions(self):
        """Ends all but the first, which is the history's own."""
        service = self.server.iserver.subscription_service
        self.run(service.delete_subscriptions(sorted(service.subscriptions)[1:]))
