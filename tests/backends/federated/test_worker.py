"""A worker refuses what it should, and goes on serving."""

import json
import os
import random
import re
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
import trustme
from pyarrow import flight

import foretell as ft
from foretell.backends.federated import wire
from foretell.backends.federated.access import Access
from foretell.backends.federated.work import permitted
from foretell.backends.federated.worker.folder import Folder
from foretell.backends.federated.worker.policy import Policy
from foretell.backends.federated.worker.session import Answer, Session
from foretell.backends.federated.worker.starting import Service, check_exposure, start
from foretell.cli.commands import run_command
from foretell.ir.spread import Level
from foretell.ops.operator import Effect
from tests.backends.federated.raw import Raw, opening, ref, running
from tests.support.sites import Site, certified

X = np.arange(40.0).reshape(20, 2)


@pytest.fixture
def site(sites):
    """It must still serve afterwards."""
    address = sites[0].put("public/W.npy", X)
    yield sites[0]
    assert float(ft.federated(address).sum()) == X.sum()


def test_only_files_under_the_folder_are_served(site, tmp_path):
    np.save(secret := tmp_path / "secret.npy", X)
    public = site.folder / "public"
    (public / "link.npy").symlink_to(secret)
    (public / "door").symlink_to(tmp_path)
    (public / "parts").mkdir()
    (public / "parts" / "part-0").symlink_to(secret)
    np.save(public / "described.npy", X)
    (public / "described.npy.mtd").symlink_to(secret)
    np.save(public / ".hidden.npy", X)
    os.mkfifo(public / "pipe")
    names = ["link.npy", "door/secret.npy", "parts", "described.npy", ".hidden.npy", "pipe", "W\0"]
    outside = [str(secret), os.path.relpath(secret, site.folder), f"file://{secret}", "..", ""]
    with Raw(site) as client:
        for path in [*outside, "privacy.json", *[f"public/{x}" for x in names]]:
            assert client.refusal(opening(path)).startswith("there is no data set"), path
        for path in (str(public / "W.npy"), "sums/../public/W.npy"):
            assert client.values(opening(path))[0]["shape"] == [20, 2]


def test_a_level_follows_a_file_under_any_name(site):
    site.put("sums/real.npy", X)
    site.put("unlisted.npy", X)
    site.put("public/marked.npy", X)
    public = site.folder / "public"
    (public / "marked.npy.mtd").write_text('{"privacy": "PrivateAggregation"}')
    (public / "alias.npy").symlink_to(site.folder / "sums" / "real.npy")
    (public / "mixed").mkdir()
    (site.folder / "sums" / "part.csv").write_text("1,2\n")
    (public / "mixed" / "0.csv").write_text("3,4\n")
    (public / "mixed" / "1.csv").symlink_to(site.folder / "sums" / "part.csv")
    (public / "latest.npy").symlink_to("W.npy")
    (public / "latest.npy.mtd").write_text('{"privacy": "Private"}')
    (site.folder / "sums" / "shelf").symlink_to(public)
    names = ["public/alias.npy", "public/marked.npy", "public/mixed", "sums/shelf/W.npy"]
    levels = dict.fromkeys(names, "aggregates")
    levels |= dict.fromkeys(["unlisted.npy", "public/latest.npy"], "private")
    with Raw(site) as client:
        for path, level in levels.items():
            assert client.values(opening(path))[0]["level"] == level, path


def test_a_link_is_read_as_its_own_mtd_says_or_else_its_targets(site):
    public = site.folder / "public"
    (public / "titled.csv").write_text("True,2\n4,8\n16,32\n")
    (public / "titled.csv.mtd").write_text('{"format": "csv", "header": true}')
    for link in ("bare.csv", "whole.csv"):
        (public / link).symlink_to("titled.csv")
    (public / "whole.csv.mtd").write_text('{"format": "csv", "header": false}')
    for name, total in {"titled.csv": 60, "whole.csv": 63, "bare.csv": 60}.items():
        assert float(ft.federated(f"{site.address}/public/{name}").sum()) == total, name


def test_a_file_is_read_again_though_its_replacement_has_the_same_size_and_time(site):
    for elements in (X, 2 * X):
        site.put("public/draft.npy", elements)
        os.utime(site.folder / "public/draft.npy", (0, 0))
        os.replace(site.folder / "public/draft.npy", site.folder / "public/synced.npy")
        assert float(ft.federated(f"{site.address}/public/synced.npy").sum()) == elements.sum()


@pytest.mark.parametrize(
    ("data_sets", "message"),
    [
        ('{"X.cvs": {"level": "private"}}', "names X.cvs, which is not in the folder"),
        ('{"..": {"level": "private"}}', "names .., which is not in the folder"),
        ('{"X.csv": {"level": "secret"}}', "X.csv must be"),
        ('{"X.csv": {"level": "aggregates", "minrows": 50}}', "X.csv must be"),
        ('{"X.csv": {"level": "aggregates", "min_rows": 0}}', "X.csv must be"),
        ('{"X.csv": {"level": "private"}, "X.csv": {"level": "public"}}', "given twice"),
        ("[]", "must hold"),
        ("{", "cannot read"),
    ],
)
def test_a_faulty_policy_keeps_the_worker_from_starting(tmp_path, data_sets, message):
    (tmp_path / "X.csv").write_text("1\n")
    (tmp_path / "privacy.json").write_text(f'{{"version": 1, "data_sets": {data_sets}}}')
    with pytest.raises(ft.UsageError, match=message):
        Policy(str(tmp_path), None)


@pytest.mark.parametrize(
    ("limit", "message"),
    [({"min_rows": 20}, "would leave the data private"), ({"memory": 0}, "must be more than 0")],
)
def test_a_limit_that_would_not_hold_keeps_it_from_starting(tmp_path, limit, message):
    with pytest.raises(ft.UsageError, match=message):
        start(Service(str(tmp_path), 0, **limit))


def test_a_worker_with_no_level_lets_nothing_out_and_says_what_to_set(tmp_path):
    (folder := tmp_path / "bare").mkdir()
    site = Site(folder)
    try:
        address = site.put("W.npy", X)
        assert site.greeting.endswith("its data sets are at level private\n")
        remote = ft.federated(address)
        assert remote.shape == X.shape
        for result in (remote[3], remote.sum()):
            with pytest.raises(ft.ScriptError, match=r"--privacy aggregates .* --privacy public"):
                np.asarray(result)
        with Raw(site) as client:
            assert '"W.npy" in the site\'s privacy.json' in client.refusal(
                opening("W.npy"), {"get": 1}
            )
        assert not site.released
    finally:
        site.stop()


def test_operators_with_effects_or_text_are_not_offered():
    names = permitted().keys()
    assert {"+", "exp", "colSums", "%*%", "<gram>", "<index>", "cbind"} <= names
    assert not {"read", "write", "print", "<eval>", "map", "rand", "federated", "outer"} & names
    assert all(x.effect is Effect.NONE for x in permitted().values())


def kernel(**changes):
    nodes = [["<input>", "rows", 2, []], ["exp", "rows", 2, [0]], ["colSums", "total", 2, [1]]]
    return {"template": "row", "nodes": nodes, "outputs": [2], "reassociates": False} | changes


@pytest.mark.parametrize(
    "step",
    [
        *[7, {}, {"get": "1"}, {"get": -1}, {"open": 3, "turned": False, "as": 2}],
        running("write", ref(1), "out.csv"),
        running("+", ref(1), "text"),
        running("+", ref(1)),
        running("exp", {"fill": [20, 2, 0.0]}, ref(1)),
        running("+", ref(1), 10**30),
        running("%*%", ref(1), ref(1)),
        running("+", ref(1), {"dense": [20, 2]}),
        running("+", ref(1), {"dense": [-20, -2]}),
        running("+", ref(1), {"csr": [2, 2, 0]}),
        running("sum", ref(1), name=2),
        running("table", ref(1), ref(1), 1.0, None, None, True),
        running(kernel(outputs=[3]), ref(1)),
        running(kernel(template="outer"), ref(1)),
        running(kernel(nodes=[["<input>", "rows", 9000, []]], outputs=[0]), ref(1)),
        running(kernel(nodes=[["<input>", "rows", 2, []], ["print", "rows", 2, [0]]]), ref(1)),
        running(kernel(nodes=[["<input>", "rows", 2, []], ["exp", "rows", 64, [0]]] * 2), ref(1)),
        running(kernel(nodes=[["<input>", "rows", 2, []]] * 600), ref(1)),
    ],
    ids=lambda step: json.dumps(step)[:60],
)
def test_a_malformed_step_is_refused(site, step):
    body = [np.array([0, 9, 0], "<i4").view(np.uint8)]
    with Raw(site) as client:
        client.values(opening("public/W.npy"))
        assert client.refusal(step, body=body).startswith("the request is not valid")
        assert client.values(running(kernel(), ref(1)))[0] == pytest.approx(np.exp(X).sum(0)[None])


def framed(text, body=b""):
    return len(text).to_bytes(4, "little") + text + body


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        (b"\x80\x04cos\nsystem\n.", "a header must be whole"),
        (framed(b"[" * 100_000), "not valid JSON"),
        (framed(b'{"version": 2, "bytes": 0, "steps": []}'), "only version 1"),
        (framed(b'{"version": 1, "bytes": 0, "steps": 3}'), "the steps must be a list"),
        (framed(b'{"version": 1, "bytes": 1, "steps": []}', b"xx"), "longer than its header says"),
        (framed(b'{"version": 1, "bytes": 1000000000000, "steps": []}'), "over the 50,000,000"),
        (framed(b" " * (wire.LARGEST_HEADER + 1)), "at most 4,194,304 bytes"),
        (pa.record_batch({"x": [1.0]}), "plain buffers"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_malformed_or_oversized_request_ends_its_connection(site, buffer, message):
    def send(client):
        if isinstance(buffer, bytes):
            client.writer.write_metadata(buffer)
        else:
            client.writer.begin(buffer.schema)
            client.writer.write_batch(buffer)
        client.reply()

    with Raw(site) as client, pytest.raises(flight.FlightServerError, match=message) as raised:
        send(client)
    assert "Traceback" not in str(raised.value)


def test_what_random_steps_let_out_does_not_depend_on_the_order_of_the_rows(tmp_path):
    """So it is neither a value for each row, nor a row that was picked by its position."""
    elements, chance = np.random.default_rng(0).normal(size=(23, 3)), random.Random(0)
    folder = Folder(str(tmp_path), Policy(str(tmp_path), Level.AGGREGATES), threads=1)
    request = wire.Message(*wire.buffers_of({}, []), None, 0)

    def outcomes(data, steps):
        session = Session(folder, 1e7, threads=1)
        for name in (1, 2, 3):
            session.take(opening(data, name, turned=name == 3), request, Answer())
        for step in steps:
            with suppress(ft.ScriptError, wire.MalformedError, LookupError, ValueError):
                session.take(step, request, answer := Answer())
                if answer.released and answer.released[0]["from"]:
                    assert 23 not in answer.released[0]["shape"]
                    yield from (x.view(float) for x in answer.body)
                    yield from (x for x in answer.values if not isinstance(x, dict))

    operands = [ref(1), ref(1), ref(2), ref(3), 1, 2, -2, 0.5, None, True, {"fill": [1, 3, 2.0]}]
    steps = []
    typed = [x for x in sorted(permitted()) if re.fullmatch(r"<\w+( (bool|[a-z]+\d+))+>", x)]
    others = sorted({*permitted()} - {*typed})
    names = [*chance.choices(others, k=5000), *chance.choices(typed, k=500)]
    for name in chance.sample(names, len(names)):
        given = chance.choices(operands, k=len(permitted()[name].parameters))
        steps.append(running(name, *given, name=chance.choice([2, None])) | {"in": given})
    np.save(tmp_path / "first.npy", elements)
    np.save(tmp_path / "second.npy", np.roll(elements, 1, axis=0))
    pairs = list(zip(outcomes("first.npy", steps), outcomes("second.npy", steps), strict=True))
    assert len(pairs) > 30
    for first, second in pairs:
        np.testing.assert_allclose(first, second, atol=1e-9)


def test_clients_have_their_own_values_and_a_cap(site):
    large = running("+", {"fill": [2000, 1, 1.0]}, {"fill": [1, 1000, 1.0]})
    with Raw(site) as first, Raw(site) as second:
        first.values(opening("public/W.npy"))
        assert second.refusal({"get": 1}) == "this client has no value 1 here"
        first.values(*[large | {"as": [name]} for name in (2, 3, 4)])
        assert "allows a client 50.0 MB" in first.refusal(large | {"as": [5]})
        second.values(large | {"as": [5]})
        first.values({"drop": 2}, large | {"as": [5]})
        assert "out of memory" in first.refusal(running("sum", {"fill": [10**7, 10**7, 1.0]}))
        assert "out of memory" in first.refusal(running("seq", 1, 10**12, None))
        number = site.log[-1]["client"]
    site.wait_for(event="closed", client=number, reason="disconnected")


def test_a_deferred_step_that_fails_is_blamed_on_its_own_line(site):
    address = site.put("sums/tall.npy", np.ones((10_000, 1)))
    text = f"X = federated(list('{address}'))\nY = X %*% matrix(1, 1, 1000)\nprint(max(Y))"
    with pytest.raises(ft.ScriptError, match=f"2:7: .*{site.address} refused: out of memory"):
        ft.compile(text, optimize=False).run()


def test_the_log_says_what_left(site):
    remote = ft.federated(site.put("sums/W.npy", X))
    np.asarray(np.sqrt(remote).sum(axis=0))
    entry = next(x for x in reversed(site.log) if x.get("released"))
    assert entry["steps"] == ["sqrt", "colSums"]
    assert entry["released"] == [{"result_of": "colSums", "shape": [1, 2], "from": ["sums/W.npy"]}]


def test_a_silent_client_loses_its_values_and_a_live_one_keeps_them(new_site):
    site = new_site("--idle-timeout", "1s")
    live = ft.federated(site.put("public/W.npy", X))
    with Raw(site) as silent:
        silent.values(opening("public/W.npy"))
        site.wait_for(event="closed", reason="timed out")
        with pytest.raises(flight.FlightServerError, match="dropped after 1 s idle"):
            silent.ask({"get": 1})
    assert float(live.sum()) == X.sum()


def test_tls_with_client_certificates_and_a_token(new_site, tmp_path, capsys):
    ours, theirs = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(authority := tmp_path / "ca.pem")
    theirs.cert_pem.write_to_path(other_authority := tmp_path / "other.pem")
    cert, key = certified(ours, tmp_path, "site", "127.0.0.1")
    (token := tmp_path / "token").write_text("correct-horse\n")
    (wrong := tmp_path / "wrong").write_text("battery-staple\n")
    options = "--cert", cert, "--key", key, "--client-ca", authority, "--token-file", token
    sites = [new_site(*options) for _ in range(3)]
    rng = np.random.default_rng(0)
    data, labels = rng.normal(size=(3, 20, 4)), rng.normal(size=(3, 20, 1))
    addresses = [site.put("sums/X.npy", x) for site, x in zip(sites, data, strict=True)]

    def identity(signer):
        files = certified(signer, tmp_path, f"client{id(signer)}", "analyst@example.org")
        return dict(zip(("site_cert", "site_key"), files, strict=True))

    (each := tmp_path / "each").write_text("".join(f"{x.address} correct-horse\n" for x in sites))
    good = {"site_ca": authority, "site_token_file": each, **identity(ours)}
    for changes, message in [
        (identity(theirs), "TLS"),
        ({"site_cert": None, "site_key": None}, "TLS"),
        ({"site_ca": other_authority}, "TLS"),
        ({"site_ca": None, "site_cert": None, "site_key": None}, "TLS"),
        ({"site_token_file": wrong}, "refused the token"),
        ({"site_token_file": None}, "needs a token"),
    ]:
        with pytest.raises(ft.ScriptError, match=f"the site {sites[0].address} .*{message}"):
            ft.federated(addresses[0], **good | changes)
    assert not any(x["event"] == "connected" for x in sites[0].log)

    y = [site.put("sums/y.npy", x) for site, x in zip(sites, labels, strict=True)]
    (script := tmp_path / "fit.dml").write_text(
        f"X = federated(list{tuple(addresses)})\ny = federated(list{tuple(y)})\n"
        "print(sum(lm(X=X, y=y, reg=0, verbose=FALSE)))"
    )
    flags = [str(x) for name, path in good.items() for x in (f"--{name.replace('_', '-')}", path)]
    assert run_command(["run", str(script), *flags]) == 0
    expected = np.linalg.lstsq(np.vstack(data), np.vstack(labels))[0].sum()
    assert float(capsys.readouterr().out) == pytest.approx(expected)
    sites[0].wait_for(event="connected", identity="analyst@example.org")


def test_another_address_needs_client_certificates():
    open_to_all = Service("data", 0, host="0.0.0.0")
    for weak in ({}, {"token_file": "token"}, {"cert": "site.pem", "key": "site.key"}):
        with pytest.raises(ft.UsageError, match="needs TLS with client certificates"):
            check_exposure(open_to_all._replace(**weak))
    check_exposure(open_to_all._replace(cert="site.pem", key="site.key", client_ca="ca.pem"))
    with pytest.raises(ft.ScriptError, match="not on this machine, so it needs TLS"):
        Access.of(ft.Settings()).client_options("site.invalid:8001")


def test_systemds_flag_serves_the_current_folder_until_terminated(new_site):
    site = new_site(command=["-w", 0])
    assert float(ft.federated(site.put("public/W.npy", X)).sum()) == X.sum()
    port = site.address.split(":")[1]
    command = [sys.executable, "-m", "foretell", "worker", "--data", site.folder, "--port", port]
    second = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (second.returncode, second.stdout) == (1, "")
    assert "the port is taken" in second.stderr
    site.process.send_signal(signal.SIGTERM)
    assert site.process.wait(20) == 0
