import threading

import numpy as np
import pytest

from foretell.ops.threads import share_out
from tests.support.threads import on_threads


def test_parts_run_at_the_same_time_and_each_once():
    meeting, done = threading.Barrier(2, timeout=30), []

    def work(part):
        if part < 2:
            meeting.wait()
        done.append(part)

    with on_threads(2):
        share_out(work, range(20))
    assert sorted(done) == [*range(20)]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_failure_reaches_the_caller(threads):
    with on_threads(threads), pytest.raises(MemoryError):
        share_out(lambda size: np.empty(size, np.uint8), [1, 1, 2**62, 1])
