"""What may leave a site, as far as shapes tell. The worker enforces it, and plans follow it.

The rule sees the shapes and labels of one site's operands, and never an element. A value from an
aggregates-only data set keeps that set's rows apart along one axis, until an operator reduces all
of them. Whatever would tell the rows apart by position, or make few look like many, is refused.
Whether enough rows contribute depends on the elements, so `worker.aggregates` decides that.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from foretell.backends.federated.work import Work, partition_of, results_of, role_of
from foretell.errors import ScriptError
from foretell.ir.info import Info, constant
from foretell.ir.sizes import Size
from foretell.ir.spread import EITHER_AXIS, Label, Level
from foretell.kernels.cplan import CONSTANT, INPUT, CPlan, Layout
from foretell.ops.fusion_roles import Axis, Elementwise, Product, Reduce
from foretell.ops.partition import STACK

SENT = Label()
UNIFORM = Label(axis=EITHER_AXIS)

_REDUCED_AXES = {Axis.ALL: (0, 1), Axis.ROWS: (1,), Axis.COLUMNS: (0,)}
_SINGLES_OUT = (
    "per-row values from the client could single out a row; "
    "store them as a data set at the same site"
)
_MIXES = "this would mix its rows with each other"
_NO_AGGREGATE = "this is neither an aggregate nor computed row by row"
_SLICES = "this takes a slice of its rows, which the difference of two sums could reveal"
_NEEDS_A_LEVEL = (
    "nothing that is computed from it may leave the site; its owner can start the worker with "
    "--privacy aggregates to allow sums over many rows, or --privacy public to allow the rows; "
    'an entry for {name} in the site\'s privacy.json, or a "privacy" key in its .mtd, '
    "must allow the same"
)


class PrivacyError(ScriptError):
    """A request that a data set's owner does not allow."""

    def __init__(self, label: Label, cause: str, site: str | None = None) -> None:
        self.label, self.cause, self.site = label, cause, site
        where = f" at {site}" if site else ""
        allows = "is private"
        if label.level is Level.AGGREGATES:
            allows = f"allows only aggregates of {label.min_rows:,} or more rows"
        super().__init__(f"the data set {label.data_set}{where} {allows}, and {cause}")

    @property
    def brief(self) -> str:
        return f"rows of {self.label.data_set} ({self.label.level.value}) would leave {self.site}"

    def at(self, site: str | None) -> PrivacyError:
        return PrivacyError(self.label, self.cause, site)


class SiteOperand(NamedTuple):
    """An operand at one site."""

    info: Info
    label: Label = SENT

    def size(self, axis: int) -> int:
        """The length of an axis. If a plan does not know it yet, it is assumed to broadcast."""
        size = _extent(self.info, axis).exact if self.info.is_matrix else 1
        return 1 if size is None else size


def require_release(label: Label) -> None:
    if label.level is Level.PRIVATE:
        raise PrivacyError(label, _NEEDS_A_LEVEL.format(name=json.dumps(label.data_set)))
    if not label.is_public:
        raise PrivacyError(label, "a value for each of its rows would leave the site")


def inner_axes(product: Product) -> tuple[int, int]:
    """The axis of the left factor and that of the right one that a product sums over."""
    return int(not product.left_transposed), int(product.right_transposed)


def labels_of(work: Work, operands: Sequence[SiteOperand]) -> list[Label]:
    """The label of each result. Raises PrivacyError if the work is not allowed at all."""
    if private := next((x.label for x in operands if x.label.level is Level.PRIVATE), None):
        return [private] * (len(work.outputs) if isinstance(work, CPlan) else 1)
    if not isinstance(work, CPlan):
        return [_label_of(work, operands)]
    unread, nodes = iter(operands), list[SiteOperand]()
    for node in work.nodes:
        if node.op == INPUT:
            nodes.append(held := next(unread))
            # Generated code goes by the layout, where this rule goes by shapes.
            is_by_rows = node.layout is Layout.ROWS and held.label.axis == 0
            if held.label.level is Level.AGGREGATES and not is_by_rows:
                raise PrivacyError(held.label, _MIXES)
        elif node.op == CONSTANT:
            nodes.append(SiteOperand(constant(float(node.value))))
        else:
            inputs = [nodes[at] for at in node.inputs]
            (info,) = results_of(node.op, [x.info for x in inputs])
            nodes.append(SiteOperand(info, _label_of(node.op, inputs)))
    return [nodes[at].label for at in work.outputs]


def _label_of(name: str, operands: Sequence[SiteOperand]) -> Label:
    operands = [*operands] * (2 if name == "<gram>" else 1)
    with_rows = [at for at, x in enumerate(operands) if x.label.axis in (0, 1)]
    if not with_rows:
        return SENT
    lead = max(
        with_rows, key=lambda at: (operands[at].label.strictness, operands[at].info.elements)
    )
    label = operands[lead].label
    try:
        return _followed(name, operands, lead)
    except PrivacyError:
        if label.is_public:  # anyone may compute it, but its rows no longer count as the site's
            return SENT
        raise


def _followed(name: str, operands: Sequence[SiteOperand], lead: int) -> Label:
    """Follows the rows of the strictest operand through an operator."""
    role, label = role_of(name), operands[lead].label
    axis = label.axis or 0
    others = [x for at, x in enumerate(operands) if at != lead]
    _require_enough(operands[lead].info, label)
    if isinstance(role, Elementwise):
        rows = max(x.size(axis) for x in operands)
        for operand in operands:
            _require_alongside(operand, axis, rows, label)
        return label
    if isinstance(role, Reduce):
        return SENT if axis in _REDUCED_AXES[role.axis] else label
    if isinstance(role, Product):
        inner = inner_axes(role)
        if axis == inner[lead]:
            _require_alongside(others[0], inner[1 - lead], operands[lead].size(axis), label)
            return SENT
        _require_public(others, label)
        return label._replace(axis=lead)
    if name == "<index>" and lead == 0:
        _require_public(others, label)
        (part,) = results_of(name, [x.info for x in operands])
        if label.min_rows > 1 and _extent(part, axis).differs(_extent(operands[0].info, axis)):
            raise PrivacyError(label, _SLICES)
        return label
    return _by_partition(name, operands, lead)


def _by_partition(name: str, operands: Sequence[SiteOperand], lead: int) -> Label:
    """An operator that runs on any block of rows treats each row alone, or reduces them."""
    label, rows = operands[lead].label, operands[lead].size(0)
    partition = partition_of(name, [x.info for x in operands])
    if partition is None or label.axis != 0 or not partition.split[lead]:
        raise PrivacyError(label, _NO_AGGREGATE)
    for operand, is_split in zip(operands, partition.split, strict=True):
        if is_split:
            _require_alongside(operand, 0, rows, label)
        else:
            _require_public([operand], label)
    return label if partition.combine == (STACK,) else SENT


def _require_alongside(operand: SiteOperand, axis: int, rows: int, strictest: Label) -> None:
    """Each row must meet only its own values, or ones that all rows share."""
    label = operand.label
    if label.is_public:
        if operand.size(axis) != 1 and label.axis not in (axis, EITHER_AXIS):
            raise PrivacyError(strictest, _SINGLES_OUT)
    elif label.axis != axis or operand.size(axis) != rows:
        raise PrivacyError(label, _MIXES)


def _require_public(operands: Sequence[SiteOperand], strictest: Label) -> None:
    if not all(x.label.is_public for x in operands):
        raise PrivacyError(strictest, _MIXES)


def _extent(matrix: Info, axis: int) -> Size:
    return matrix.cols if axis else matrix.rows


def _require_enough(matrix: Info, label: Label) -> None:
    rows = _extent(matrix, label.axis or 0).exact
    if rows is not None and rows < label.min_rows:
        raise PrivacyError(label, f"it has only {rows:,} rows")
