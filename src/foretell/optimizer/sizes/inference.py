"""Infers the info of each hop in one block."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import DEFINED, LEAVES, LITERAL, VARIABLE, Hop
from foretell.ir.info import ANY_NUMBER, BOOLEAN, INTEGER, UNKNOWN, ElementType, Info, matrix_info
from foretell.ir.spans import Origin
from foretell.ops.diagnosis import located
from foretell.ops.fusion_roles import Elementwise
from foretell.optimizer.sizes.affine import range_size


def make(op: str, inputs: tuple[Hop, ...], origin: Origin) -> Hop:
    """A new hop with its info, for rewrites. Its operands must be valid."""
    info = _for_sites(_info_of(op, inputs), op, inputs)
    return Hop(op, inputs, origin, _with_pattern(info, op, inputs, origin))


def _info_of(op: str, inputs: tuple[Hop, ...]) -> Info:
    """The operator's rule, and what only the DAG can add to it."""
    info = catalog.operator(op).infer([operand.info for operand in inputs])
    if op == "<index>" and info.is_matrix and info.shape is None:
        rows, cols = (
            range_size(inputs[1], inputs[2], info.rows),
            range_size(inputs[3], inputs[4], info.cols),
        )
        return matrix_info(rows, cols, nnz=info.nnz, density=info.density, sparse=info.sparse)
    if op in ("%%", "%/%") and info == ANY_NUMBER and inputs[1].info.value:
        return INTEGER if all(x.info.element_type is ElementType.INT64 for x in inputs) else info
    return info


def _for_sites(info: Info, op: str, inputs: tuple[Hop, ...]) -> Info:
    """Adds where a result of federated operands lies, or whether a local matrix is constant."""
    if info.is_scalar or op in LEAVES:
        return info
    matrices = [x.info for x in inputs if x.info.is_matrix]
    if any(x.spread for x in matrices):
        from foretell.optimizer.sizes.spreads import with_spread

        return with_spread(info, op, inputs)
    if not (info.is_matrix and (info.uniform or all(x.uniform for x in matrices))):
        return info
    operator = catalog.operator(op)
    keeps = op == "t" or operator.ignores_elements or isinstance(operator.fusion, Elementwise)
    is_fill = op in ("<matrix>", "matrix") and inputs[0].info.is_number
    return info._replace(uniform=is_fill or (keeps and bool(matrices)))


def _with_pattern(info: Info, op: str, inputs: tuple[Hop, ...], origin: Origin) -> Info:
    """`mask(R) * F - R` has no more entries than `R`, which no rule sees from the densities."""
    if not info.sparse or op in LEAVES:
        return info
    thin = [x.info for x in inputs if x.info.sparse]
    is_shared = len({x.pattern for x in thin}) == 1 and thin[0].pattern is not None
    if not (is_shared and isinstance(catalog.operator(op).fusion, Elementwise)):
        return info._replace(pattern=origin.span.focus)
    density = min(info.density, max(x.density for x in thin))
    return info._replace(pattern=thin[0].pattern, density=density)


def infer_block(
    block: BasicBlock,
    variables: Mapping[str, Info],
    on_error: Callable[[Exception], None] | None = None,
    after: Callable[[Hop], Hop] | None = None,
    refine: Callable[[Hop, Info], Info] | None = None,
) -> BasicBlock:
    """An operation that must fail gets an unknown result, and fails again when it is reached.

    `refine` sees each hop with its old info, and has the last word on the new one.
    """

    def infer(hop: Hop) -> Hop:
        if hop.op == LITERAL:
            return hop
        if hop.op == VARIABLE:
            info = variables.get(hop.payload, hop.info)
        elif hop.op == DEFINED:
            info = BOOLEAN
        elif isinstance(hop.payload, Info):
            info = hop.payload
        else:
            try:
                info = _info_of(hop.op, hop.inputs)
            except ScriptError as error:
                if on_error is not None:
                    on_error(located(error, hop.origin, [x.info for x in hop.inputs]))
                info = UNKNOWN
        info = info if refine is None else refine(hop, info)
        info = _with_pattern(_for_sites(info, hop.op, hop.inputs), hop.op, hop.inputs, hop.origin)
        inferred = Hop(hop.op, hop.inputs, hop.origin, info, hop.payload)
        return inferred if after is None else after(inferred)

    return block.rewritten(infer)
