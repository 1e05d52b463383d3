"""Where dense arrays gain by becoming matrices."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from foretell.ir.hops import Hop
from foretell.ops.core.conversions import LENGTH
from foretell.ops.roles import Role
from foretell.optimizer.matrices import patterns
from foretell.optimizer.matrices.arithmetic import is_vector
from foretell.optimizer.matrices.moving import RANGES, is_line
from foretell.optimizer.matrices.picker import may_be_a_matrix
from foretell.optimizer.matrices.regions import is_large
from foretell.optimizer.roles import role_of

_Readers = Mapping[Hop, Sequence[Hop]]
_FUSED = (Role.ELEMENTWISE, Role.CAST, Role.REDUCE, Role.LOCATE, Role.GATHER)
_WIDEST_IN_A_KERNEL = 64
_MOST_SUMS = 12
_LEAST_SHRINKING = 4


def is_worth_it(region: Collection[Hop], readers: _Readers) -> bool:
    """Whether a rewrite may avoid a matrix, or the region has a product and cuts no kernel."""
    algebra = [x for x in region if _is_algebra(x)]
    if any(_may_be_spared(x, readers) for x in algebra):
        return True
    if not algebra:
        return False
    longest = max(_longest_side(y) for x in algebra for y in (x, *x.inputs))
    entering = [y for x in region for y in x.inputs if y not in region and y.info.dims]
    cut = [x for x in entering if role_of(x) in _FUSED or x.info.dtype != "float64"]
    cut += [
        x for x in region for y in readers.get(x, ()) if y not in region and role_of(y) in _FUSED
    ]
    return all(is_line(x.info) or _longest_side(x) < longest for x in cut)


def _is_algebra(hop: Hop) -> bool:
    role = role_of(hop)
    return role is Role.BY_MATRIX or (role is Role.MATMUL and not all(map(is_vector, hop.inputs)))


def _longest_side(hop: Hop) -> int:
    return max(hop.info.max_rows, hop.info.max_cols)


def _may_be_spared(hop: Hop, readers: _Readers) -> bool:
    if any(map(patterns.is_diagonal, hop.inputs)):
        return True
    users = [*readers.get(hop, ())]
    users += [y for x in users if role_of(x) is Role.TRANSPOSE for y in readers.get(x, ())]
    if any(_shrinks(y, x) for x in _sums_with(hop, readers) for y in readers.get(x, ())):
        return True
    return not is_line(hop.info) and any(
        role_of(x) in (Role.MATMUL, Role.VIEW)
        or (role_of(x) is Role.REDUCE and x.inputs[1].info.value == "add")
        or patterns.takes_diagonal(x)
        for x in users
    )


def _sums_with(product: Hop, readers: _Readers) -> list[Hop]:
    """The sums, multiples and transposes that hold a product which is too wide for a kernel."""
    if role_of(product) is not Role.MATMUL or min(product.info.shape or [0]) <= _WIDEST_IN_A_KERNEL:
        return []
    found = [product]
    for term in found:
        users = readers.get(term, ())
        found += [x for x in users if x not in found and _is_linear(x)][: _MOST_SUMS - len(found)]
    return found[1:]


def _is_linear(hop: Hop) -> bool:
    function, ranks = patterns.function_of(hop), [len(x.info.dims or ()) for x in hop.inputs]
    if function in ("multiply", "divide"):
        return ranks[1] == 0 or (function == "multiply" and ranks[0] == 0)
    is_sum = function in ("add", "subtract") and ranks == [2, 2]
    is_whole = _takes_range(hop) and hop.info.dims == hop.inputs[0].info.dims
    return is_sum or is_whole or function == "negative" or role_of(hop) is Role.TRANSPOSE


def _shrinks(user: Hop, table: Hop) -> bool:
    is_sum = role_of(user) is Role.REDUCE and user.inputs[1].info.value == "add"
    takes_little = is_sum or role_of(user) is Role.MATMUL or patterns.takes_diagonal(user)
    return takes_little and user.info.elements * _LEAST_SHRINKING <= table.info.elements


def sums_with_diagonals(
    hops: Sequence[Hop], readers: _Readers, assigned: Mapping[str, Hop]
) -> set[Hop]:
    """The steps of `(X.T @ X + a * np.eye(n)) @ v` from the diagonal on, which join no region.

    Nothing else may read them, as a sparse diagonal's zeros have no sign.
    """
    sums = {x for hop in hops for x in _sums_with(hop, readers)}
    chosen, stored = set[Hop](), {*assigned.values()}
    for hop in hops if sums else ():
        path = [hop] * (hop.info.dtype == "float64" and patterns.is_diagonal(hop))
        while path and path[-1] not in stored:
            users = [x for x in readers.get(path[-1], ()) if x.op != LENGTH.name]
            if len(users) != 1:
                break
            if path[-1] in sums and _shrinks(users[0], path[-1]):
                chosen.update(path, users)
            path = [*path, *users] if _is_linear(users[0]) else []
    return chosen if all(x.info.dtype == "float64" for x in chosen) else set()


def readers_in(hops: Sequence[Hop]) -> dict[Hop, list[Hop]]:
    readers: dict[Hop, list[Hop]] = {}
    for hop in hops:
        for operand in hop.inputs:
            readers.setdefault(operand, []).append(hop)
    return readers


def narrow_products(
    hops: Sequence[Hop], readers: _Readers, assigned: Mapping[str, Hop]
) -> set[Hop]:
    """Large products of float32 whose only reader uses a small part, with that reader. As matrices,
    they can use the rewrites that never compute them whole."""
    chosen, stored = set[Hop](), {*assigned.values()}
    for hop in reversed(hops):
        if role_of(hop) is not Role.MATMUL or hop.info.dtype != "float32" or hop in stored:
            continue
        if not is_large(hop):
            continue
        path, users = [hop], readers.get(hop, [])
        while len(users) == 1 and _takes_range(users[0]) and not _takes_little(users[0]):
            path, users = [*path, *users], readers.get(users[0], [])
        if len(users) == 1 and (users[0] in chosen or _takes_little(users[0])):
            chosen.update(path, users)
    return chosen


def _takes_range(hop: Hop) -> bool:
    is_view = role_of(hop) is Role.VIEW and may_be_a_matrix(hop.info)
    return is_view and RANGES.issuperset(hop.inputs[1].info.value)


def _takes_little(hop: Hop) -> bool:
    if not (may_be_a_matrix(hop.info) and is_line(hop.info)):
        return False
    return role_of(hop) is Role.MATMUL or _takes_range(hop) or patterns.takes_diagonal(hop)
