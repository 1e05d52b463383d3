"""Reads certificates and keys, and says what is wrong with one before it is used.

gRPC reports any fault in them as a failed connection, which looks like the other side's fault.
"""

from __future__ import annotations

import os
import ssl
from contextlib import suppress
from typing import NamedTuple, NoReturn

from foretell.errors import UsageError

_LARGEST_FILE = 2**20
_OUT_OF_DATE = {9: "is not valid yet", 10: "has expired"}
"""What to say, by OpenSSL's code for a failed verification."""


class GivenFile(NamedTuple):
    flag: str
    path: str

    def __str__(self) -> str:
        return f"{self.flag} {self.path}"

    def read(self) -> bytes:
        try:
            with open(self.path, "rb") as file:
                content = file.read(_LARGEST_FILE)
        except OSError as error:
            raise UsageError(f"cannot read {self}: {error.strerror}") from None
        if not content.strip():
            raise UsageError(f"{self} is empty")
        return content


def certificates_in(file: GivenFile) -> bytes:
    _trusting(file, content := file.read())
    return content


def identity_in(certificate: GivenFile, key: GivenFile) -> tuple[bytes, bytes]:
    """The PEM text of a certificate that is in date, and of its private key."""
    chain, secret = certificate.read(), key.read()
    verifier = _trusting(certificate, chain)
    if b"PRIVATE KEY-----" not in secret:
        raise UsageError(f"{key} holds no private key in PEM format")
    # OpenSSL takes a key only by its path, and a pipe cannot be read twice.
    if os.path.isfile(certificate.path) and os.path.isfile(key.path):
        _require_in_date(certificate, _presenting(certificate, key), verifier)
    return chain, secret


def _context(protocol: int) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")  # how long a key must be is for gRPC to say
    return context


def _trusting(file: GivenFile, content: bytes) -> ssl.SSLContext:
    context = _context(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if b"CERTIFICATE-----" not in content:
        raise UsageError(f"{file} holds no certificate in PEM format")
    try:
        context.load_verify_locations(cadata=content.decode("ascii", errors="ignore"))
    except ssl.SSLError:
        raise UsageError(f"{file} holds a damaged certificate") from None
    return context


def _presenting(certificate: GivenFile, key: GivenFile) -> ssl.SSLContext:
    def refuse_password() -> NoReturn:
        raise UsageError(f"{key} is encrypted; give a key that needs no password")

    context = _context(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate.path, key.path, refuse_password)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise UsageError(f"{key} is not the key of {certificate}") from None
        raise UsageError(f"{key} holds a damaged private key") from None
    return context


def _require_in_date(file: GivenFile, presenter: ssl.SSLContext, verifier: ssl.SSLContext) -> None:
    """`ssl` reads a certificate's dates only in a handshake, so this runs one in memory."""
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = verifier.wrap_bio(back, there), presenter.wrap_bio(there, back, True)
    for side in (client, server, client):
        with suppress(ssl.SSLError):
            try:
                side.do_handshake()
            except ssl.SSLCertVerificationError as error:
                if cause := _OUT_OF_DATE.get(error.verify_code):
                    raise UsageError(f"the certificate in {file} {cause}") from None
