"""Paths that fsspec opens: in memory, and over a temporary folder."""

import sys

import fsspec
import numpy as np
import pytest

from foretell.errors import ScriptError
from foretell.ops.values import ListValue
from tests.io.blocks import assert_reads_alike, on_disk, outcome, read_into, write_from
from tests.io.files import peek_at, read, write
from tests.io.test_block_reads import DENSE, NAMES
from tests.io.test_destinations import contents


@pytest.fixture
def bucket(tmp_path):
    url = f"memory://{tmp_path.name}"
    yield url
    system = fsspec.filesystem("memory")
    if system.exists(url):
        system.rm(url, recursive=True)


@pytest.mark.parametrize("name", NAMES)
def test_round_trips_and_sizes(bucket, name):
    url = write_from(on_disk(), DENSE, f"{bucket}/x", format=name)
    np.testing.assert_equal(read(url), DENSE)
    assert peek_at(url).rows.exact == len(DENSE) or name == "binary"
    assert_reads_alike(on_disk(), url)
    assert set(fsspec.filesystem("memory").ls(bucket, detail=False)) <= {
        f"/{url.removeprefix('memory://')}{x}" for x in ("", ".mtd")
    }


@pytest.mark.parametrize("name", ["x.csv", "x.npy", "x.parquet"])
def test_workers_open_urls(workers, tmp_path, name):
    url = write_from(workers, DENSE, f"local://{tmp_path}/new/{name}")
    np.testing.assert_equal(read_into(workers, url).collected(), DENSE)
    write(DENSE, tmp_path / "plain" / name)
    assert contents(tmp_path / "new") == contents(tmp_path / "plain")


def test_workers_say_what_they_cannot_see(workers, bucket):
    assert "a worker cannot read memory://" in outcome(workers, write(DENSE, f"{bucket}/x.csv"))
    with pytest.raises(ScriptError, match="a worker does not see its folder"):
        write_from(workers, DENSE + 1, f"{bucket}/x.csv")
    np.testing.assert_equal(read(f"{bucket}/x.csv"), DENSE)


def test_scalars_lists_and_parts(bucket):
    assert read(write(ListValue((2.5, "a")), f"{bucket}/list")).items == (2.5, "a")
    for at in range(2):
        write(DENSE, f"{bucket}/x/part-{at}", format="csv")
    assert read(f"{bucket}/x").shape == (82, 5)
    with pytest.raises(ScriptError, match="it is a folder"):
        write(DENSE, f"{bucket}/x")


def test_a_failed_write_changes_nothing(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("the service is down")

    url = write(DENSE, f"local://{tmp_path}/x.csv")
    before = contents(tmp_path)
    monkeypatch.setattr(type(fsspec.filesystem("local")), "mv", fail)
    with pytest.raises(ScriptError, match=r"cannot write .*: the service is down"):
        write(DENSE[:1], url)
    assert contents(tmp_path) == before


def test_what_is_missing_is_named(bucket, monkeypatch):
    assert outcome(None, f"{bucket}/x") == f"cannot read {bucket}/x: no such file"
    assert "Protocol not known: unheardof" in outcome(None, "unheardof://x")
    registry = sys.modules["fsspec.registry"]
    absent = {"class": "no_such_package.FileSystem", "err": "Install no_such_package"}
    monkeypatch.setitem(registry.known_implementations, "absent", absent)
    assert outcome(None, "absent://x").endswith(": Install no_such_package")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "fsspec", None)
        assert "pip install fsspec" in outcome(None, f"{bucket}/x")
