"""Certificates, tokens and addresses, as both sides need them."""

from __future__ import annotations

import ipaddress
import re
from typing import Any, NamedTuple

from foretell.backends.federated.credentials import GivenFile, certificates_in, identity_in
from foretell.errors import ScriptError, UsageError
from foretell.settings import Settings


class Access(NamedTuple):
    """How a client reaches its sites. The first four are paths."""

    authority: str | None
    certificate: str | None
    key: str | None
    token: str | None
    timeout: float

    @staticmethod
    def of(settings: Settings) -> Access:
        files = settings.site_ca, settings.site_cert, settings.site_key, settings.site_token_file
        return Access(*files, settings.site_timeout)

    def client_options(self, site: str) -> dict[str, Any]:
        """The options for `FlightClient`. Nothing goes to another machine unencrypted."""
        is_here = is_loopback(site.rpartition(":")[0])
        direct = [("grpc.enable_http_proxy", 0)] * is_here
        # Or else a site that has just come back would wait out the last failure's back-off.
        options: dict[str, Any] = {
            "generic_options": [*direct, ("grpc.use_local_subchannel_pool", 1)]
        }
        if (self.certificate is None) != (self.key is None):
            raise UsageError("a client certificate needs both --site-cert and --site-key")
        if self.authority is None and self.certificate is None:
            if not is_here:
                raise ScriptError(
                    f"the site {site} is not on this machine, so it needs TLS: "
                    "--site-ca, --site-cert and --site-key"
                )
            return options | {"location": f"grpc+tcp://{site}"}
        if self.authority is not None:
            options["tls_root_certs"] = certificates_in(GivenFile("--site-ca", self.authority))
        if self.certificate is not None and self.key is not None:
            options["cert_chain"], options["private_key"] = identity_in(
                GivenFile("--site-cert", self.certificate), GivenFile("--site-key", self.key)
            )
        return options | {"location": f"grpc+tls://{site}"}

    def headers(self, site: str) -> list[tuple[bytes, bytes]]:
        token = self.token and token_in(GivenFile("--site-token-file", self.token), site)
        return [(b"authorization", f"Bearer {token}".encode())] if token else []


def is_loopback(host: str) -> bool:
    """Judges by the text alone, as the answer of a name lookup could change."""
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def token_in(file: GivenFile, site: str | None = None) -> str | None:
    """The file's one token. A client's file may instead have a line `HOST:PORT TOKEN` per site."""
    text = file.read().decode(errors="replace")
    lines = [line.split() for line in text.splitlines() if line.strip()]
    if all(re.fullmatch("[!-~]+", word) for line in lines for word in line):
        if [len(line) for line in lines] == [1]:
            return lines[0][0]
        if site is not None and all(len(line) == 2 for line in lines):
            return next((token for name, token in lines if name.lower() == site), None)
    each = ", or a line HOST:PORT TOKEN for each site" * (site is not None)
    raise UsageError(f"{file} must hold one token of printable ASCII without spaces{each}")


def load_flight() -> Any:
    try:
        from pyarrow import flight
    except ImportError as error:
        raise UsageError(f"federated sites need a pyarrow that has Flight: {error}") from None
    return flight
