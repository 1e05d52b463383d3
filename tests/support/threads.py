"""Lets a kernel that a test calls by itself use threads, as it would in a run."""

from contextlib import contextmanager

from foretell.backends.local import LocalBackend
from foretell.ops.operator import BareContext
from foretell.ops.threads import sharer
from foretell.settings import Settings


@contextmanager
def on_threads(count):
    token = sharer.set(LocalBackend(BareContext(Settings(threads=count))).share_out)
    try:
        yield
    finally:
        sharer.reset(token)
