"""A throwaway authority, and the API server's certificate from it."""

import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def write(folder: Path) -> None:
    """Writes ca.crt, server.crt and server.key."""
    authority, server = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)

    def issue(name: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> None:
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={it}") for it in ("ca", name))
        draft = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()),
        )
        for extension in (*extensions, *identifiers):
            draft = draft.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        (folder / f"{name}.crt").write_bytes(draft.sign(authority, hashes.SHA256()).public_bytes(Encoding.PEM))

    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
    issue("ca", authority, x509.BasicConstraints(ca=True, path_length=None), signs_certificates)
    issue("server", server, x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]))
    key = server.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    (folder / "server.key").write_bytes(key)
