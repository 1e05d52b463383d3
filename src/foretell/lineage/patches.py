"""A patch is what one block of a program computes. A trace applies it once for each run of that
block, so a loop's body is stored once."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple
from weakref import WeakValueDictionary

from foretell.ir.info import Scalar

# Nodes that are not operators, and what each keeps in `Node.value`. LITERAL is one too.
ITEM = "<item>"  # the position of a step's argument that is an earlier item
VALUE = "<value>"  # the position of a step's argument that is a scalar
ARRAY = "<array>"  # nothing; its inputs are the name of a program's input and its fingerprint
READ = "read"
"""Its first input is an absolute path, and after the operator's own comes a fingerprint."""


class Node(NamedTuple):
    op: str
    inputs: tuple[int, ...] = ()
    """Positions of earlier nodes."""
    value: Scalar | None = None
    file: str = ""
    line: int = 0
    variable: str = ""
    """What the program called it, if anything."""


class Patch:
    def __init__(self, nodes: Sequence[Node], outputs: Sequence[int]) -> None:
        self.nodes = tuple(nodes)
        self.outputs = tuple(outputs)
        arguments = sorted((x.value, x.op == ITEM) for x in nodes if x.op in (ITEM, VALUE))
        self.takes_item = tuple(is_item for _, is_item in arguments)
        """For each argument, whether it is an item and not a scalar."""
        self.name = blake2b(ascii((self.nodes, self.outputs)).encode(), digest_size=12).hexdigest()


_by_name: WeakValueDictionary[str, Patch] = WeakValueDictionary()


def registered(patch: Patch) -> Patch:
    """A plan names a patch by a literal, and must also keep what this returns."""
    return _by_name.setdefault(patch.name, patch)


def patch_named(name: str) -> Patch:
    return _by_name[name]
