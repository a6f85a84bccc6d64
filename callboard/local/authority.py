"""The private authority of `up --public`. Machines trust it, so its certificates may change."""

import ipaddress
from datetime import datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from callboard.common import limits
from callboard.common.ids import random_id
from callboard.common.private_files import write_private
from callboard.processes.tls import KeyPair

_Key = ec.EllipticCurvePrivateKey
_AUTHORITY_LIFE = timedelta(days=365 * limits.AUTHORITY_YEARS)
_LIFE = timedelta(days=limits.CERTIFICATE_DAYS)
_SLOW_CLOCKS = timedelta(days=1)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Authority:
    """It is made the first time that its folder is used."""

    def __init__(self, folder: Path, *, now: datetime) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        own = folder / "authority.pem"
        if not own.exists():
            write_private(own, _new_authority(now))
        key = serialization.load_pem_private_key(own.read_bytes(), None)
        assert isinstance(key, _Key)
        self._key = key
        self._certificate = x509.load_pem_x509_certificate(own.read_bytes())
        self.pem = pem_of(self._certificate)
        # One file, so that no server reads a certificate beside an older one's key.
        self.pair = KeyPair(folder / "server.pem", folder / "server.pem")

    def issue(self, hosts: list[str], *, now: datetime) -> datetime:
        """Write a new `pair` for these names and for loopback. Gives the time to renew it."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = map(_alternative_name, dict.fromkeys([*hosts, *_LOOPBACK]))
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate = (
            _draft(_name("Callboard"), key, now, _LIFE)
            .issuer_name(self._certificate.subject)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(signer, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        write_private(self.pair.cert, _both(certificate, key))
        return now + _LIFE * 2 / 3


def pem_of(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _new_authority(now: datetime) -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"Callboard authority {random_id()[:8]}")
    only_signs = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    certificate = (
        _draft(name, key, now, _AUTHORITY_LIFE)
        .issuer_name(name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(only_signs, critical=True)
        .sign(key, hashes.SHA256())
    )
    return _both(certificate, key)


def _draft(name: x509.Name, key: _Key, now: datetime, life: timedelta) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _SLOW_CLOCKS)
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _both(certificate: x509.Certificate, key: _Key) -> str:
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return pem_of(certificate) + secret.decode()
