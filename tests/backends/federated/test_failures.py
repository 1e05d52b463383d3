"""A site that is down, hangs or dies gives an error that names it, and no partial result."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import foretell as ft
from foretell.backends.federated import matrix, wire
from foretell.ops.planning.federated import Part

X = np.ones((10, 2))


@pytest.mark.parametrize(
    "change", [{"shape": [-1, 2]}, {"shape": [1, 10**400]}, {"density": np.nan}]
)
def test_an_impossible_description_of_a_data_set_names_its_site(change):
    told = {"shape": [10, 2], "density": None, "level": "public", "min_rows": 1, "data_set": "X"}
    (buffer,) = wire.buffers_of({"values": [told | change]}, [])
    with pytest.raises(ft.ScriptError, match="the site localhost:1 sent an answer that is not"):
        matrix._described(Part("localhost:1", "X"), wire.Message(buffer, None, 0), transposed=False)


def test_a_site_that_hangs_then_dies_in_mid_run_and_is_then_down(sites, new_site, tmp_path):
    frail = new_site()
    addresses = sites[0].put("sums/F.npy", X), frail.put("sums/F.npy", X)

    remote = ft.federated(addresses, site_timeout=0.5)
    frail.process.send_signal(signal.SIGSTOP)
    with pytest.raises(ft.ScriptError, match=f"{frail.address} has not answered for 0.5 s"):
        float(remote.sum())
    with pytest.raises(ft.ScriptError, match=f"{frail.address} has not answered"):
        ft.federated(addresses, site_timeout=0.5)
    frail.process.send_signal(signal.SIGCONT)
    assert float(ft.federated(addresses).sum()) == 40

    (script := tmp_path / "long.dml").write_text(
        f"X = federated(list{addresses})\ns = 0\n"
        "while (s >= 0) s = s + sum(sqrt(X + s))\nwrite(s, $1)"
    )
    command = [sys.executable, "-m", "foretell", "run", script, "-args", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        try:
            frail.wait_for(steps=["+", "sqrt", "sum"])
            frail.stop()
            printed, errors = run.communicate(timeout=30)
        finally:
            run.kill()
    assert (run.returncode, printed) == (1, b"")
    assert f"long.dml:3:24: error: the site {frail.address} went down" in errors.decode()
    assert len(errors.splitlines()) == 3
    assert not (tmp_path / "out").exists()

    with pytest.raises(ft.ScriptError, match=f":1:5: .*{frail.address} cannot be reached"):
        ft.compile(script, args=["out"])
