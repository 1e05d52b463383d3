"""A local cluster admits only its driver. Each port that is tried belongs to the test's own."""

import gc
import socket
import ssl
import stat
from contextlib import closing
from subprocess import PIPE

import dask.config
import psutil
import pytest
from distributed import Client, Security

import foretell as ft
from foretell.backends.blocks.dask.local import LocalCluster

SUM = "print(sum(seq(1, 100)))"


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
def private(scratch):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(scratch))
        running = LocalCluster(workers=1, threads=1, memory=10**9)
    with closing(running):
        assert running.address.startswith("tls://127.0.0.1:")
        yield running


def processes(cluster):
    scheduler = psutil.Process(cluster._process.pid)
    return [scheduler, *scheduler.children(recursive=True)]


def ports(process):
    return [x.laddr for x in process.net_connections() if x.status == psutil.CONN_LISTEN]


def greeting(port, context):
    """A Dask node speaks first to whoever it admits."""
    try:
        with socket.create_connection(port, timeout=60) as plain:
            if context is None:
                plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
                return plain.recv(1)
            context.verify_mode = ssl.CERT_NONE
            with context.wrap_socket(plain) as secure:
                return secure.recv(1)
    except (ssl.SSLError, ConnectionError):
        return b""


def context_of(security):
    return security.get_connection_args("client")["ssl_context"]


def test_each_process_has_one_port_and_that_needs_the_key(private):
    no_certificate = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    no_certificate.check_hostname = False
    assert len(processes(private)) == 2
    for process in processes(private):
        (port,) = ports(process)
        assert port.ip == "127.0.0.1"
        assert greeting(port, None) in (b"", b"\x15")  # which starts an alert of TLS
        assert not greeting(port, no_certificate)
        assert not greeting(port, context_of(Security.temporary()))
        assert greeting(port, context_of(Security(**private.credentials)))


def test_the_key_is_in_no_command_line_environment_or_file(private, scratch):
    line = private.credentials["tls_worker_key"].splitlines()[5]
    for process in processes(private):
        assert line not in str([process.cmdline(), process.environ()])
    (folder,) = scratch.iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert not [x for x in folder.rglob("*") if x.is_file() and line.encode() in x.read_bytes()]


@pytest.mark.parametrize("scheme", ["tls", "tcp"])
def test_its_address_is_of_no_use_to_another_driver(private, scheme):
    address = private.address.replace("tls", scheme)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "0.5s"}),
        pytest.raises(ft.ScriptError, match="cannot reach"),
    ):
        ft.compile(SUM, execution="distributed", cluster=address).run()
    refused = [x for x in gc.get_objects() if issubclass(type(x), Client)]
    statuses = {x.status for x in refused if x._start_arg == address}
    assert statuses <= {"closed"}  # or its finalizer may deadlock the next


def test_a_script_with_no_main_guard_and_tls_settings_for_another_cluster(spawn, tmp_path):
    prefix = "DASK_DISTRIBUTED__COMM__"
    names = ["CA_FILE", "CLIENT__CERT", "CLIENT__KEY", "SCHEDULER__CERT", "WORKER__CERT"]
    settings = {f"{prefix}TLS__{x}": str(tmp_path / "missing.pem") for x in names}
    (script := tmp_path / "job.py").write_text(
        f"import foretell\nforetell.compile({SUM!r}, execution='distributed', workers=1).run()"
    )
    environment = settings | {f"{prefix}REQUIRE_ENCRYPTION": "False"}
    driver = spawn(script, env=environment, stdout=PIPE, stderr=PIPE)
    assert driver.communicate() == ("5050.0\n", "")
