import pytest

from foretell.backends.cpu.nests import launch


@pytest.fixture
def launches(monkeypatch):
    """Each launch that ran as compiled code. Falling back on the reference kernels is a failure."""
    seen, run = [], launch.NestLauncher._run

    def watched(self, ready, arrays, spent):
        seen.append(ready.launch)
        return run(self, ready, arrays, spent)

    monkeypatch.setattr(launch.NestLauncher, "_run", watched)
    monkeypatch.setattr(launch, "evaluate_arrays", lambda *_: pytest.fail("a kernel fell back"))
    return seen
