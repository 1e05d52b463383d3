"""A faulty certificate, key or authority is blamed on its own file, and not on the other side."""

import ssl
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

import foretell as ft
from foretell.backends.federated.worker.starting import Service, start
from foretell.cli.commands import run_command
from tests.support.sites import certified

FAULTS = [
    ({"key": "absent"}, "cannot read {key}: No such file"),
    ({"key": "empty"}, "{key} is empty"),
    ({"key": "text"}, "{key} holds no private key"),
    ({"key": "good.pem"}, "{key} holds no private key"),
    ({"key": "cut.key"}, "{key} holds a damaged private key"),
    ({"key": "locked.key"}, "{key} is encrypted"),
    ({"key": "other.key"}, "{key} is not the key of {cert}"),
    ({"key": "rsa.key"}, "{key} is not the key of {cert}"),
    ({"cert": "good.key", "key": "good.pem"}, "{cert} holds no certificate"),
    ({"cert": "binary.der"}, "{cert} holds no certificate in PEM format"),
    ({"cert": "cut.pem"}, "{cert} holds a damaged certificate"),
    ({"cert": "old.pem", "key": "old.key"}, "{cert} has expired"),
    ({"cert": "early.pem", "key": "early.key"}, "{cert} is not valid yet"),
    ({"ca": "absent"}, "cannot read {ca}: No such file"),
    ({"ca": "good.key"}, "{ca} holds no certificate"),
    ({"ca": "cut.pem"}, "{ca} holds a damaged certificate"),
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, authority, now = tmp_path_factory.mktemp("tls"), trustme.CA(), datetime.now(UTC)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    cert, key = certified(authority, folder, "good", "127.0.0.1")
    certified(authority, folder, "other", "127.0.0.1")
    certified(authority, folder, "rsa", "127.0.0.1", key_type=trustme.KeyType.RSA)
    certified(authority, folder, "old", "127.0.0.1", not_after=now - timedelta(1))
    certified(authority, folder, "early", "127.0.0.1", not_before=now + timedelta(1))
    for path in (cert, key):
        lines = path.read_text().splitlines(keepends=True)
        path.with_stem("cut").write_text("".join(lines[:1] + lines[2:]))
    locked = serialization.load_pem_private_key(key.read_bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"password"),
    )
    (folder / "locked.key").write_bytes(locked)
    (folder / "binary.der").write_bytes(ssl.PEM_cert_to_DER_cert(cert.read_text()))
    (folder / "text").write_text("not a key\n")
    (folder / "empty").touch()
    return folder


def paths(files, changes):
    names = {"cert": "good.pem", "key": "good.key", "ca": "ca.pem"} | changes
    return {role: str(files / name) for role, name in names.items()}


@pytest.mark.parametrize(("changes", "message"), FAULTS)
def test_a_client_names_its_own_faulty_file(sites, files, changes, message, tmp_path, capsys):
    address, given = sites[0].put("public/T.npy", np.ones((2, 2))), paths(files, changes)
    flags = [x for role, path in given.items() for x in (f"--site-{role}", path)]
    (script := tmp_path / "sum.dml").write_text(f"print(sum(federated(list('{address}'))))")
    assert run_command(["run", str(script), *flags])
    told = capsys.readouterr().err
    assert message.format(**{x: f"--site-{x} {path}" for x, path in given.items()}) in told
    assert sites[0].address not in told.splitlines()[0]


@pytest.mark.parametrize(("changes", "message"), FAULTS)
def test_a_worker_names_its_own_faulty_file(files, changes, message, tmp_path):
    cert, key, ca = paths(files, changes).values()
    with pytest.raises(ft.UsageError) as raised:
        start(Service(str(tmp_path), 0, cert=cert, key=key, client_ca=ca))
    named = {"cert": f"--cert {cert}", "key": f"--key {key}", "ca": f"--client-ca {ca}"}
    assert message.format(**named) in str(raised.value)


def test_one_file_may_hold_the_key_the_certificate_and_its_chain(new_site, files, tmp_path):
    parts = [(files / x).read_text() for x in ("rsa.key", "rsa.pem", "ca.pem")]
    (both := tmp_path / "both.pem").write_text("Issued to Zoë\n" + "".join(parts))
    site = new_site("--cert", both, "--key", both, "--client-ca", files / "ca.pem")
    address = site.put("public/T.npy", np.ones((2, 2)))
    remote = ft.federated(address, site_ca=files / "ca.pem", site_cert=both, site_key=both)
    assert float(remote.sum()) == 4
