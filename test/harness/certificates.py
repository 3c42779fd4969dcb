"""A throwaway authority, with certificates for a broker and a client."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM


def write_certificates(folder):
    authority = rsa.generate_private_key(65537, 2048)
    now = datetime.datetime.now(datetime.UTC)

    def sign(name, key, extension):
        def subject(text):
            return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])

        day = datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            subject("ca"), subject(name), key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        return builder.add_extension(extension, critical=False).sign(authority, hashes.SHA256()).public_bytes(PEM)

    (folder / "ca.pem").write_bytes(sign("ca", authority, x509.BasicConstraints(ca=True, path_length=None)))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    for name in ("broker", "client"):
        key = rsa.generate_private_key(65537, 2048)
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (folder / f"{name}.pem").write_bytes(private + sign(name, key, loopback))
    return folder
