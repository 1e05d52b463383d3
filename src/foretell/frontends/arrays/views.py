"""Arrays that would share memory in NumPy, so that a change to one shows in the others."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

from foretell.errors import UnsupportedError, UsageError
from foretell.frontends.arrays.cutting import limit_history
from foretell.frontends.arrays.history import DEEPEST_HISTORY
from foretell.frontends.arrays.nodes import current_scope
from foretell.frontends.arrays.positions import here
from foretell.frontends.arrays.terms import Term

_MAY_HAVE_CHANGED = (
    "foretell cannot tell whether NumPy would share this array's memory with one that has since "
    "been changed; call .copy() where one was made from the other, by a reshape, a sparse "
    "transpose or einsum"
)
_FROM_OUTSIDE = (
    "a traced function cannot change an array from outside it, as its Python code runs only once; "
    "pass the array in as an argument or as part of the state, and return it"
)


class ReadOnlyError(UsageError, ValueError):
    """An assignment to a read-only view. It is a ValueError, as in NumPy."""


def read_only(*_: object, **__: object) -> Term:
    raise here(ReadOnlyError("assignment destination is read-only, as in NumPy; take a .copy()"))


class ViewStep(NamedTuple):
    """One step from an array to a view of it. A view holds these, not the intermediate views."""

    read: Callable[[Term], Term]
    write: Callable[[Term, Term], Term]
    """Takes the array and the view's new value, and gives the array's new value."""
    earlier: ViewStep | None


class Holder:
    """The mutable part of an array. It holds a term, which a view derives again from its owner."""

    __slots__ = (
        "__weakref__",
        "_owner",
        "_possible_aliases",
        "_scope",
        "_source",
        "_step",
        "_term",
        "_why_invalid",
    )
    _source: Term
    """The owner's term, when the view's was derived from it."""
    _step: ViewStep

    def __init__(self, term: Term) -> None:
        if type(term) is not Term:
            raise here(UsageError("make an Array with ft.asarray, ft.read or ft.placeholder"))
        self._owner: Holder | None = None
        self._possible_aliases: WeakValueDictionary[int, Holder] | None = None
        """The owners that may share memory with this one in NumPy."""
        self._why_invalid: str | None = None
        self._scope = current_scope()
        self._hold(term)

    @property
    def _memory(self) -> Holder:
        """The array that owns the memory: this one, unless it is a view."""
        return self if self._owner is None else self._owner

    def _hold(self, term: Term) -> None:
        self._term, node = term, term.node
        node.holders += 1
        node.was_held = True
        if node.depth >= DEEPEST_HISTORY:
            limit_history(node)

    def _replace_term(self, term: Term) -> None:
        self._term.node.holders -= 1
        self._hold(term)

    def __del__(self) -> None:
        if hasattr(self, "_term"):
            self._term.node.holders -= 1

    def _view(
        self, term: Term, read: Callable[[Term], Term], write: Callable[[Term, Term], Term]
    ) -> Self:
        if not self._term.shape and self._owner is None:  # NumPy may have had a scalar here
            return self._view_or_copy(term)
        view, owner = type(self)(term), self._memory
        view._owner = owner
        view._source = owner._term
        view._step = ViewStep(read, write, None if owner is self else self._step)
        return view

    def _view_or_copy(self, term: Term) -> Self:
        """A result that may be a view or a copy. Once either changes, the other is unusable."""
        other = type(self)(term)
        other._may_share_with(self._memory)
        return other

    def _may_share_with(self, owner: Holder) -> None:
        if owner._possible_aliases is None:
            owner._possible_aliases = WeakValueDictionary({id(owner): owner})
        for member in [*self._possible_aliases.values()] if self._possible_aliases else [self]:
            member._possible_aliases = owner._possible_aliases
            owner._possible_aliases[id(member)] = member

    def _invalidate(self) -> None:
        """Makes the array unusable, because something that may share its memory has changed."""
        for member in [*self._possible_aliases.values()] if self._possible_aliases else [self]:
            member._why_invalid = _MAY_HAVE_CHANGED

    def _steps(self) -> list[ViewStep]:
        steps = [self._step]
        while earlier := steps[-1].earlier:
            steps.append(earlier)
        return steps[::-1]

    @property
    def _foretell_term(self) -> Term:
        if self._why_invalid:
            raise here(UnsupportedError(self._why_invalid))
        if self._owner is None:
            if (scope := current_scope()) is not self._scope and scope and scope.adopt:
                scope.adopt(self)
        elif (term := self._owner._foretell_term) is not self._source:
            self._replace_term(reduce(lambda x, step: step.read(x), self._steps(), term))
            self._source = term  # last, so that no other thread takes the old term as current
        return self._term

    def _overwrite(self, term: Term) -> None:
        owner = self._memory
        before = owner._foretell_term
        if (scope := current_scope()) is not None and scope is not owner._scope:
            raise here(UnsupportedError(_FROM_OUTSIDE))
        if owner is not self:
            steps, bases = self._steps(), [before]
            for step in steps[:-1]:
                bases.append(step.read(bases[-1]))
            for step in reversed(steps):
                term = step.write(bases.pop(), term)
        owner._replace_term(
            term._replace(strides=before.strides, is_matrix_class=before.is_matrix_class)
        )
        for other in list(owner._possible_aliases.values()) if owner._possible_aliases else ():
            if other is not owner:
                other._why_invalid = _MAY_HAVE_CHANGED
