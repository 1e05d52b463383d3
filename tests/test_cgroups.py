import pytest

import foretell as ft
from foretell.runtime.resources import usable_bytes
from foretell.support.cgroups import cpu_limit, memory_limit

VERSION_2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/job/memory.max": "5000\n",
    "sys/fs/cgroup/job/step/memory.max": "max\n",
    "sys/fs/cgroup/job/cpu.max": "max 100000\n",
    "sys/fs/cgroup/job/step/cpu.max": "250000 100000\n",
}
VERSION_1 = {
    "proc/self/cgroup": "4:memory:/job\n2:cpu,cpuacct:/job\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9000\n",
    "sys/fs/cgroup/memory/job/memory.limit_in_bytes": "5000\n",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us": "300000\n",
    "sys/fs/cgroup/cpu/job/cpu.cfs_period_us": "100000\n",
}


@pytest.mark.parametrize(
    ("files", "limits"),
    [
        (VERSION_2, (5000, 3)),
        (VERSION_2 | {"sys/fs/cgroup/job/step/memory.high": "4000\n"}, (4000, 3)),
        (VERSION_2 | {"sys/fs/cgroup/memory.high": "3000\n"}, (3000, 3)),
        (VERSION_2 | {"sys/fs/cgroup/job/memory.high": "6000\n"}, (5000, 3)),
        (VERSION_2 | {"sys/fs/cgroup/job/memory.high": "max\n"}, (5000, 3)),
        (VERSION_1, (5000, 3)),
        ({}, (None, None)),
    ],
)
def test_the_tightest_limit_of_any_level_counts(files, limits, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (memory_limit(str(tmp_path)), cpu_limit(str(tmp_path))) == limits


def test_the_defaults_follow_the_limits(monkeypatch):
    monkeypatch.setattr("foretell.settings.cpu_limit", lambda: 1)
    monkeypatch.setattr("foretell.runtime.resources.memory_limit", lambda: 10**8)
    assert (ft.Settings().thread_count, usable_bytes()) == (1, 10**8)
    assert ft.Settings(threads=3).thread_count == 3
