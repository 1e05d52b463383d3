"""Federated workers as real processes on loopback."""

import json
import re
import subprocess
import sys
import time
from itertools import pairwise

import numpy as np


class Site:
    """It starts at once, and `address` waits until it listens."""

    def __init__(self, folder, *options, command=None):
        self.folder = folder
        self.log_path = folder.with_suffix(".log")
        command = command or ["worker", "--data", folder, "--port", 0, "--threads", 1]
        with open(self.log_path, "w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "foretell", *map(str, [*command, *options])],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=folder,
            )
        self._address = None

    @property
    def address(self):
        if self._address is None:
            self.greeting = self.process.stdout.readline()
            found = re.search(r" on (127\.0\.0\.1:\d+)", self.greeting)
            assert found, self.log_path.read_text()
            self._address = found[1]
        return self._address

    def put(self, name, matrix):
        """The address of a new data set."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        if name.endswith(".npz"):
            from scipy.sparse import save_npz

            save_npz(path, matrix)
        else:
            np.save(path, matrix)
        return f"{self.address}/{name}"

    @property
    def log(self):
        lines = self.log_path.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.endswith("\n")]

    @property
    def released(self):
        """The results that have left, but for the shapes and levels of data sets."""
        return [x for entry in self.log for x in entry.get("released", ())]

    def wait_for(self, **wanted):
        deadline = time.monotonic() + 20
        while not any(wanted.items() <= entry.items() for entry in self.log):
            assert time.monotonic() < deadline, self.log[-5:]
            time.sleep(0.02)

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


def data_folder(path):
    """Its three folders have the three levels."""
    levels = {
        "public": {"level": "public"},
        "sums": {"level": "aggregates", "min_rows": 5},
        "private": {"level": "private"},
    }
    for name in levels:
        (path / name).mkdir(parents=True)
    (path / "privacy.json").write_text(json.dumps({"version": 1, "data_sets": levels}))
    return path


def _cuts(sites, size):
    weights = np.cumsum(np.arange(2, len(sites) + 2))
    return pairwise([0, *(weights * size // weights[-1])])


def spread(sites, name, matrix, axis=0):
    """The addresses of its parts, which differ in size."""
    parts = [slice(*x) for x in _cuts(sites, matrix.shape[axis])]
    return [
        site.put(name, matrix[:, part] if axis else matrix[part])
        for site, part in zip(sites, parts, strict=True)
    ]


def federated_call(sites, name, matrix, axis=0):
    """DML that opens it."""
    addresses = ", ".join(f'"{x}"' for x in spread(sites, name, matrix, axis))
    corners = []
    for start, stop in _cuts(sites, matrix.shape[axis]):
        first, last = [start, 0], [stop, matrix.shape[1 - axis]]
        corners += [x[:: -1 if axis else 1] for x in (first, last)]
    ranges = ", ".join(f"list({row}, {col})" for row, col in corners)
    return f"federated(addresses=list({addresses}), ranges=list({ranges}))"


def certified(authority, folder, name, *identities, **details):
    issued = authority.issue_cert(*identities, **details)
    issued.cert_chain_pems[0].write_to_path(cert := folder / f"{name}.pem")
    issued.private_key_pem.write_to_path(key := folder / f"{name}.key")
    return cert, key
