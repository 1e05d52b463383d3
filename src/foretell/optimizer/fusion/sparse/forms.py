"""Which hops can run inside a pass over the entries of a sparse matrix, the driver."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from foretell import catalog
from foretell.ir.hops import FUSED, LEAVES, Hop
from foretell.ir.info import Info
from foretell.kernels.cplan import Layout
from foretell.kernels.sparse_shapes import COLUMNS, ENTRIES, PRODUCTS, ROWS, signature
from foretell.kernels.sparse_zeros import mask_position
from foretell.ops.fusion_roles import Axis, Elementwise, Reduce

_MOST_OPERATORS = 48
_MOST_OPERATORS_OF_LOW_RANK = 400
"""Far higher, because cutting such an expression short would materialize its dense product."""
_STAND_INS = (0.75, 1.5)
"""Sample values for a vector's elements. The first also stands for an unknown number."""


class Form(NamedTuple):
    layout: Layout
    uses: tuple[Layout, ...]
    """How it reads each of its inputs."""
    driver: Hop | None = None
    """None for ENTRIES that can be computed at any matrix's entries, once one masks them."""
    background: float | None = None
    """For ENTRIES with a driver: the expected value at unstored elements. The kernel checks it."""
    low_rank: bool = False
    """For ENTRIES: whether they depend on a product of two dense factors."""
    transposed: bool = False
    operators: int = 1
    """The number of operators in its expression, counted as a tree."""

    @property
    def can_be_output(self) -> bool:
        return self.driver is not None and (self.layout is not ENTRIES or self.background == 0)


def forms_of(order: Iterable[Hop], *, strict_math: bool) -> dict[Hop, Form]:
    """Under strict math, no product gets a form, since its zeros must meet NaN and Inf."""
    forms: dict[Hop, Form] = {}
    for hop in order:
        if hop.op in (*LEAVES, FUSED) or not any(x.info.is_matrix for x in hop.inputs):
            continue
        if not all(_has_shape(x.info) for x in (hop, *hop.inputs)):
            continue
        role, form = catalog.operator(hop.op).fusion, None
        if isinstance(role, Elementwise):
            form = _along_rows(hop, forms) or _at_entries(hop, forms)
        elif isinstance(role, Reduce):
            form = _reduction(hop, role, forms)
        elif not strict_math:
            form = _product(hop, forms)
        if form is not None:
            inside = [forms[x] for x, use in _uses(hop, form) if may_inline(forms.get(x), use)]
            form = form._replace(operators=1 + sum(x.operators for x in inside))
            chained = isinstance(role, Elementwise)
            most = _MOST_OPERATORS_OF_LOW_RANK if form.low_rank else _MOST_OPERATORS
            if form.operators <= most or not chained:
                forms[hop] = form
    return forms


def may_inline(form: Form | None, use: Layout) -> bool:
    return (
        form is not None and form.layout is use and use in (ENTRIES, ROWS) and not form.transposed
    )


def _uses(hop: Hop, form: Form) -> Iterable[tuple[Hop, Layout]]:
    return zip(hop.inputs, form.uses, strict=True)


def _has_shape(info: Info) -> bool:
    return info.is_scalar or (info.is_matrix and bool(info.shape and info.elements))


def _as_entries(hop: Hop, forms: Mapping[Hop, Form]) -> Form:
    """A hop's form as ENTRIES. A sparse matrix with no such form is its own driver."""
    form = forms.get(hop)
    if form is not None and form.layout is ENTRIES and (form.driver or form.low_rank):
        return form
    return Form(ENTRIES, (), hop, 0.0) if hop.info.sparse else Form(ENTRIES, ())


def _rows_driver(hop: Hop, forms: Mapping[Hop, Form]) -> Hop | None:
    return forms[hop].driver if may_inline(forms.get(hop), ROWS) else None


def _broadcast_uses(hop: Hop, full: Layout) -> tuple[Layout, ...]:
    rows, cols = hop.info.max_rows, hop.info.max_cols
    layouts = {(rows, 1): ROWS, (1, cols): COLUMNS, (1, 1): Layout.SHARED, (rows, cols): full}
    return tuple(
        Layout.SCALAR if x.info.is_scalar else layouts[x.info.max_rows, x.info.max_cols]
        for x in hop.inputs
    )


def _along_rows(hop: Hop, forms: Mapping[Hop, Form]) -> Form | None:
    """The form of elementwise work on a product, which has a short dense row per sparse row."""
    wide = [x for x in hop.inputs if x.info.is_matrix and x.info.shape != (1, 1)]
    if any(x.info.sparse or x.info.shape != hop.info.shape for x in wide):
        return None
    driver = next(filter(None, (_rows_driver(x, forms) for x in wide)), None)
    return Form(ROWS, _broadcast_uses(hop, ROWS), driver) if driver else None


def _at_entries(hop: Hop, forms: Mapping[Hop, Form]) -> Form:
    uses = _broadcast_uses(hop, ENTRIES)
    inputs = [
        _as_entries(x, forms) if use is ENTRIES else None
        for x, use in zip(hop.inputs, uses, strict=True)
    ]
    full = [x for x in inputs if x is not None]
    unmasked = Form(ENTRIES, uses, low_rank=any(x.low_rank for x in full))

    zero = [x is not None and x.background == 0 for x in inputs]
    mask = mask_position(hop.op, zero, [x is not None and x.low_rank for x in inputs])
    if mask is not None:
        return unmasked._replace(driver=_as_entries(hop.inputs[mask], forms).driver, background=0.0)

    drivers = {x.driver for x in full}
    # A vector with NaN or Inf sends a kernel to the reference path, and so to the dense product.
    risky = unmasked.low_rank and (ROWS in uses or COLUMNS in uses)
    if len(drivers) != 1 or None in drivers or risky:
        return unmasked
    background = _background(hop, inputs)
    if background is None:
        return unmasked
    return unmasked._replace(driver=drivers.pop(), background=background)


def _background(hop: Hop, inputs: Sequence[Form | None]) -> float | None:
    """The hop's value at unstored elements, or None if that seems to vary."""

    def element(operand: Info, form: Form | None, stand_in: float) -> float:
        if form is not None and form.background is not None:
            return form.background
        if operand.is_matrix and operand.elements > 1:
            return stand_in
        return _STAND_INS[0] if operand.value is None else float(operand.value)

    kernel = catalog.operator(hop.op).kernel
    first, second = (
        float(
            kernel(*[element(x.info, form, at) for x, form in zip(hop.inputs, inputs, strict=True)])
        )
        for at in _STAND_INS
    )
    return first if first == second else None


def _reduction(hop: Hop, role: Reduce, forms: Mapping[Hop, Form]) -> Form | None:
    (operand,) = hop.inputs
    if driver := _rows_driver(operand, forms):
        return Form(Layout.TOTAL, (ROWS,), driver) if role.axis is Axis.ALL else None
    entries = _as_entries(operand, forms)
    if entries.driver is None or not (entries.background == 0 or role.axis is Axis.ALL):
        return None
    for layout in (Layout.TOTAL, ROWS, COLUMNS):
        if found := signature(hop.op, layout, [ENTRIES]):
            return Form(layout, (ENTRIES,), entries.driver, transposed=found.transposed)
    return None


def _product(hop: Hop, forms: Mapping[Hop, Form]) -> Form | None:
    factors = [_as_entries(x, forms) for x in hop.inputs]
    sparse = [x.background == 0 for x in factors]
    for (op, *uses), found in PRODUCTS.items():
        if op == hop.op and [use is ENTRIES for use in uses] == sparse:
            driver = next((x.driver for x in factors if x.background == 0), None)
            return Form(found.layout, tuple(uses), driver, None, not driver, found.transposed)
    return None
