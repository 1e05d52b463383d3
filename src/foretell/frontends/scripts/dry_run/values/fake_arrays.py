"""The fake values that replace large arrays, and the objects that libraries make from them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from types import SimpleNamespace
from typing import Any, ClassVar, Protocol

import numpy as np

from foretell.frontends.scripts.dry_run.accounts.memory import Buffer
from foretell.frontends.scripts.dry_run.values import elements as typical
from foretell.frontends.scripts.dry_run.values.specs import Access, ArraySpec, method

BINARY = (
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "lshift", "rshift", "and",
    "or", "xor",
)  # fmt: skip
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_UNARY = ("neg", "pos", "abs", "invert")
_PARTS = ("T", "mT", "real", "imag")


class Simulates(Protocol):
    """The interface through which fake values have their operations simulated."""

    def simulate(self, function: Any, /, *args: Any, **kwargs: Any) -> Any: ...
    def set_item(self, array: FakeArray, key: Any, value: Any) -> None: ...
    def truth(self, value: FakeArray) -> bool: ...
    def count(self, value: FakeArray) -> int: ...
    def real_array(self, value: Fake) -> Any: ...
    def attribute(self, owner: FakeObject, name: str) -> Any: ...
    def items(self, owner: FakeObject) -> Iterator[Any]: ...


class Fake:
    """A value without data. Python's operators on a fake value go to the simulator."""

    __slots__ = ("__weakref__", "buffer")
    simulator: ClassVar[Simulates]
    buffer: Buffer
    __array_priority__ = 1000
    __pandas_priority__ = 5000

    def __array_ufunc__(self, ufunc: Any, how: str, *inputs: Any, **options: Any) -> Any:
        function = ufunc if how == "__call__" else getattr(ufunc, how)
        return self.simulator.simulate(function, *inputs, **options)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return self.simulator.simulate(function, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.simulator.real_array(self), dtype)

    def __copy__(self) -> Any:
        return self.simulator.simulate(method("__copy__"), self)

    def __deepcopy__(self, _: object) -> Any:
        return self.__copy__()

    def __reduce__(self) -> Any:
        """Pickles only a description. Nothing reads that as data, since no file outlives the dry
        run."""
        return str, (repr(self),)


def _operator(function: Any, *, is_reflected: bool = False) -> Callable[..., Any]:
    def apply(self: Fake, *others: Any) -> Any:
        operands = (*others, self) if is_reflected else (self, *others)
        return self.simulator.simulate(function, *operands)

    return apply


def _in_place(name: str) -> Callable[..., Any]:
    def apply(self: Fake, other: Any) -> Any:
        is_number = type(self) is FakeArray and not self.shape
        return self.simulator.simulate(
            vars(operator)[f"__{'i' * (not is_number)}{name}__"], self, other
        )

    return apply


for _name in (*BINARY, *COMPARISONS, *_UNARY):
    setattr(Fake, f"__{_name}__", _operator(vars(operator)[f"__{_name}__"]))
for _name in BINARY:
    setattr(Fake, f"__r{_name}__", _operator(vars(operator)[f"__{_name}__"], is_reflected=True))
    setattr(Fake, f"__i{_name}__", _in_place(_name))


class FakeArray(Fake):
    """An array with a shape and a dtype but no data. With no dimensions, it acts as a NumPy
    scalar."""

    __slots__ = ("_shape", "dtype", "is_weak", "layout", "view_seed")

    def __init__(self, spec: ArraySpec, buffer: Buffer, view_seed: int | None = None) -> None:
        self._shape, self.dtype, self.layout = spec.shape, spec.dtype, spec.strides
        self.buffer, self.is_weak = buffer, spec.is_weak
        self.view_seed = view_seed
        """For a view, the seed that shuffles its buffer's sample values. None if the array is no
        view."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray if self._shape else self.dtype.type

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        reshaped = self.simulator.simulate(np.reshape, self, shape)
        self._shape, self.layout = reshaped.shape, reshaped.layout

    ndim = property(lambda self: len(self._shape))
    size = property(lambda self: prod(self._shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.dtype.itemsize)
    flat = property(lambda self: self.reshape(-1))
    strides = property(lambda self: (*[x * self.itemsize for x in self.spec.steps],))
    base = property(lambda self: None if self.view_seed is None else self)

    def flush(self) -> None:
        """Does nothing. Scripts call this method on a memory map."""

    @property
    def elements(self) -> Any:
        return typical.shuffled(
            typical.converted(self.buffer.elements, self.dtype), self.view_seed or 0
        )

    @property
    def spec(self) -> ArraySpec:
        return ArraySpec(self._shape, self.dtype, self.layout, self.elements, self.is_weak)

    @property
    def sample_value(self) -> Any:
        value = self.elements[typical.COUNT // 2]
        return value.item() if self.is_weak else value

    @property
    def flags(self) -> Any:
        by_row, by_column = map(self.spec.is_contiguous, "CF")
        return _Flags(c_contiguous=by_row, f_contiguous=by_column, writeable=True)

    def __getattr__(self, name: str) -> Any:
        if name in _PARTS:
            return self.simulator.simulate(Access((name,)), self)
        if name[:2] == "__" or not hasattr(self.__class__, name):
            raise AttributeError(f"'{self.__class__.__name__}' object has no attribute {name!r}")
        if not callable(getattr(self.__class__, name)):
            raise AttributeError(f"a large array has no values in a dry run, and so no {name!r}")
        if name == "item" and self._shape:
            return lambda *key: self[key if len(key) == self.ndim else (0,) * self.ndim].item()
        return partial(self.simulator.simulate, method(name), self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _PARTS:
            getattr(self, name)[...] = value
        else:
            object.__setattr__(self, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self.simulator.simulate(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.simulator.set_item(self, key, value)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(self.simulator.simulate(operator.eq, self, value).any())

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError("The truth value of an array with more than one element is ambiguous")
        return self.simulator.truth(self)

    def __index__(self) -> int:
        if self._shape or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return self.simulator.count(self)

    def __int__(self) -> int:
        return int(np.nan_to_num(self.sample_value.real))

    def __float__(self) -> float:
        return float(self.sample_value.real)

    def __complex__(self) -> complex:
        return complex(self.sample_value)

    def __round__(self, digits: int | None = None) -> Any:
        return self.simulator.simulate(round, self, digits)

    def __hash__(self) -> int:
        if self._shape:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return id(self)

    def __format__(self, specification: str) -> str:
        return repr(self) if self._shape else format(self.sample_value, specification)

    def __repr__(self) -> str:
        return f"<{self._shape} {self.dtype}>" if self._shape else str(self.sample_value)


class _Flags(SimpleNamespace):
    def __getitem__(self, name: str) -> Any:
        return getattr(self, name.lower())


class FakeObject(Fake):
    """A library's object, such as a DataFrame, that is only ever built from sample inputs."""

    __slots__ = ("factory",)
    factory: Any

    def __init__(self, factory: Any, buffer: Buffer) -> None:
        object.__setattr__(self, "factory", factory)
        object.__setattr__(self, "buffer", buffer)

    def _become(self, changed: FakeObject) -> None:
        FakeObject.__init__(self, changed.factory, changed.buffer)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        kind: type = self.factory.kind
        return kind

    def __getattr__(self, name: str) -> Any:
        if name[:2] == "__":
            raise AttributeError(name)
        return self.simulator.attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self.simulator.simulate(setattr, self, name, value)

    __getitem__, __setitem__ = _operator(operator.getitem), _operator(operator.setitem)
    __delitem__, __contains__ = _operator(operator.delitem), _operator(operator.contains)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.simulator.simulate(operator.call, self, *args, **kwargs)

    def __len__(self) -> int:
        return int(self.simulator.simulate(len, self))

    def __bool__(self) -> bool:
        return bool(self.simulator.simulate(bool, self))

    def __iter__(self) -> Iterator[Any]:
        return self.simulator.items(self)

    def __enter__(self) -> FakeObject:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return f"<{self.factory.kind.__name__}>"


class Member:
    """A method or an indexer of a fake object, such as `frame.loc`, which may change the object."""

    def __init__(self, owner: FakeObject, names: tuple[str, ...]) -> None:
        self._owner, self._names = owner, names

    def _apply(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        access = Access(self._names, function)
        return self._owner.simulator.simulate(access, self._owner, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name[:2] == "__":
            raise AttributeError(name)
        return self._owner.simulator.attribute(self._owner, ".".join((*self._names, name)))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._apply(operator.call, *args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._apply(operator.getitem, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._apply(operator.setitem, key, value)


FAKE_TYPES = frozenset((FakeArray, FakeObject))
