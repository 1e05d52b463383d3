import json
import subprocess
import sys

import pytest

from foretell import Settings, UsageError
from foretell.cost.machine import Machine, Startup
from foretell.cost.profiles import machine_for, save_profile
from foretell.ops.work import Pace

OTHER = Machine(threads=64, memory=5e11, fused_rate=1e9, interpreter=Startup(0.5, 1e7))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FORETELL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def machine(may_calibrate=False, **settings):
    return machine_for(Settings(**settings), may_calibrate=may_calibrate)


def test_a_named_profile_brings_its_threads_and_memory(tmp_path):
    path = save_profile(OTHER, str(tmp_path / "big.json"))
    assert machine(machine=path) == OTHER._replace(origin="big.json", installed_memory=5e11)
    limited = machine(machine=path, threads=3, memory=10**9)
    assert (limited.threads, limited.budget()) == (3, 10**9)


def test_the_stored_profile_holds_only_for_its_own_processor(cache):
    assert machine().origin == "built-in"
    save_profile(OTHER._replace(origin="calibrated"))
    stored = machine(threads=2)
    assert (stored.origin, stored.fused_rate, stored.memory) == ("calibrated", 1e9, None)
    path = cache / "machine.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"cpu": "another"}))
    assert machine().origin == "built-in"
    path.write_text("{")
    assert machine().origin == "built-in"


def test_a_profile_from_another_release_opens(tmp_path):
    fields = {"foretell_profile": 9, "gpu": {}, "rates": {"blas": 1e12, "quantum": 1}}
    (tmp_path / "m.json").write_text(json.dumps(fields))
    rates = machine(machine=str(tmp_path / "m.json")).rates
    assert rates == {**Machine(1).rates, Pace.BLAS: 1e12}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "cannot read"),
        ("rates", "it is not JSON"),
        ("[]", "it has no"),
        ('{"foretell_profile": 1, "fused_rate": 0}', '"fused_rate" must be a positive number'),
        ('{"foretell_profile": 1, "threads": NaN}', '"threads" must be a positive number'),
        ('{"foretell_profile": 1, "rates": 3}', '"rates" must be an object'),
    ],
)
def test_a_damaged_profile_is_wrong_usage(tmp_path, text, words):
    if text is not None:
        (tmp_path / "m.json").write_text(text)
    with pytest.raises(UsageError, match=words):
        machine(machine=str(tmp_path / "m.json"))


def test_only_an_explicit_path_must_be_writable(cache):
    cache.write_text("a file where the folder should be")
    save_profile(OTHER)
    with pytest.raises(UsageError, match="cannot write"):
        save_profile(OTHER, str(cache / "m.json"))


def test_finding_the_profile_loads_no_heavy_library():
    code = (
        "import sys, foretell.cost.profiles as p; p.machine_for(p.Settings(), may_calibrate=False)"
        ".budget(); sys.exit(bool({'numpy', 'psutil', 'subprocess'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.slow
def test_the_first_use_calibrates_and_keeps_the_result(cache, capsys):
    timed = machine(may_calibrate=True)
    assert capsys.readouterr().err.count("\n") == 1
    assert machine(may_calibrate=True) == timed
    assert capsys.readouterr().err == ""
    usual = Machine(timed.threads)
    assert timed.origin == "calibrated"
    assert all(timed.rate(pace) != usual.rate(pace) for pace in Pace)
    assert timed.kernel_compiler != usual.kernel_compiler
    assert 1e7 < timed.kernel_compiler.bytes < 5e8
