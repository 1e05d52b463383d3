"""The mark of tests that need a GPU. `pytest -m gpu` runs them; with none, they skip."""

import pytest

from foretell.backends.cuda.library import why_unusable


def needs_gpu(test):
    return pytest.mark.gpu(pytest.mark.skipif(bool(why_unusable()), reason="needs a GPU")(test))
