import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from foretell.backends import object_cache
from foretell.backends.object_cache import fetch


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FORETELL_CACHE_DIR", str(tmp_path))
    assert fetch("key", lambda: b"first") == b"first"
    return tmp_path / "kernels"


def test_code_is_built_once_and_kept_private(folder):
    assert fetch("key", lambda: b"second") == b"first"
    assert fetch("other key", lambda: b"second") == b"second"
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-1], lambda x: x[:-1] + b"?"])
def test_a_damaged_file_is_replaced(folder, damage):
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert fetch("key", lambda: b"second") == b"second"
    assert fetch("key", lambda: b"third") == b"second"


def test_a_file_under_the_wrong_name_is_not_used(folder):
    (first,) = folder.iterdir()
    fetch("other key", lambda: b"other")
    (other,) = set(folder.iterdir()) - {first}
    other.replace(first)
    assert fetch("key", lambda: b"second") == b"second"


def test_a_folder_that_others_can_write_is_ignored(folder):
    folder.chmod(0o777)
    assert fetch("key", lambda: b"second") == b"second"
    fetch("other key", lambda: b"other")
    assert len(list(folder.iterdir())) == 1


def test_a_folder_of_another_user_is_ignored(folder, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert fetch("key", lambda: b"second") == b"second"


def test_a_read_only_cache_still_serves(folder):
    folder.chmod(0o500)
    assert fetch("key", lambda: b"second") == b"first"
    assert fetch("other key", lambda: b"other") == b"other"
    folder.chmod(0o700)


def test_a_file_in_place_of_the_folder(folder, monkeypatch):
    monkeypatch.setenv("FORETELL_CACHE_DIR", str(next(folder.iterdir())))
    assert fetch("key", lambda: b"second") == b"second"


def test_the_size_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(object_cache, "MOST_BYTES", 50_000)
    (folder / "notes.txt").write_text("not ours")
    for number in range(400):
        fetch(str(number), lambda: bytes(5000))
    assert len(list(folder.iterdir())) < 80
    assert (folder / "notes.txt").exists()


def test_writers_may_race(folder):
    def work(_):
        return [fetch(str(n), lambda n=n: bytes([n]) * 9999) for n in range(50)]

    with ThreadPoolExecutor(4) as pool:
        assert all(x == work(0) for x in pool.map(work, range(4)))
    assert len(list(folder.iterdir())) == 51


def test_processes_share_kernels_and_survive_truncation(tmp_path):
    script = tmp_path / "script.dml"
    script.write_text("print(sum(floor(tan(seq(1, 9)) ^ 2)))")
    command = [sys.executable, "-m", "foretell", "run", script, "--fusion", "always"]
    options = {"env": os.environ | {"FORETELL_CACHE_DIR": str(tmp_path)}, "stdout": subprocess.PIPE}
    both = [subprocess.Popen(command, **options) for _ in range(2)]
    (expected,) = {process.communicate()[0] for process in both}
    assert subprocess.run(command, check=True, **options).stdout == expected
    files = list((tmp_path / "kernels").iterdir())
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:300])
    assert subprocess.run(command, check=True, **options).stdout == expected
