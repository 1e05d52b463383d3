import pytest

from foretell.backends.cuda import engine
from foretell.backends.cuda.library import why_unusable
from foretell.cost.libraries import is_on_gpu
from foretell.runtime.offloading import Offloader
from tests.backends.cuda.devices import COMPILER, Emulator, Gpu


@pytest.fixture(scope="session")
def _emulator(tmp_path_factory):
    return Emulator(tmp_path_factory.mktemp("emulator"))


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "gpu":
        if why_unusable():
            pytest.skip("needs a GPU")
        yield Gpu()
        return
    if COMPILER is None:
        pytest.skip("needs g++ on Linux")
    with request.getfixturevalue("_emulator").installed() as emulator:
        yield emulator


@pytest.fixture
def outcomes(monkeypatch):
    """For each instruction with a matrix or an array, its opcode and whether the device ran it."""
    seen, forms_for, ready_for = [], engine.Engine.forms_for, Offloader.ready_for

    def planned(self, instruction, *others):
        if instruction.placement and not is_on_gpu(instruction):
            note_cpu(instruction)
        return ready_for(self, instruction, *others)

    def note_cpu(instruction):
        has_elements = all(x.info.elements for x in (*instruction.operands, *instruction.results))
        if has_elements and any(x.info.lengths for x in instruction.results):
            seen.append((instruction.opcode, False))

    def watched(self, instruction):
        form_for = forms_for(self, instruction)

        def form(operands):
            def run(*given):
                result = found(*given)
                seen.append((instruction.opcode, result is not NotImplemented))
                return result

            return run if (found := form_for(operands)) else note_cpu(instruction)

        return form

    monkeypatch.setattr(engine.Engine, "forms_for", watched)
    monkeypatch.setattr(Offloader, "ready_for", planned)
    return seen
