"""Applies the rules to each hop, inputs first, until none fires."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping

from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import Hop
from foretell.ir.info import Kind
from foretell.ir.program import Program
from foretell.optimizer.common_subexpressions import COMMON_SUBEXPRESSIONS
from foretell.optimizer.comparisons import compared_with_themselves, with_extremes_taken
from foretell.optimizer.driver import Firing, PassContext, Rewrite, run_passes
from foretell.optimizer.liveness import DEAD_CODE
from foretell.optimizer.prices import work_seconds
from foretell.optimizer.rewrites import (
    across_blocks,
    chains,
    checks,
    elements,
    flags,
    products,
    pushdown,
    solves,
    sums,
    transposes,
)
from foretell.optimizer.rewrites.accuracy import SUMS_AND_MEANS, is_finite, keeps_digits
from foretell.optimizer.rewrites.fallbacks import with_fallbacks
from foretell.optimizer.rewrites.rule import CLEARLY_CHEAPER, Check, Match, Rule, rules_in
from foretell.support.recursion import recursive

_ALGEBRA = rules_in(checks, elements, transposes, products, solves, sums, pushdown, chains)
_LAST = rules_in(flags)
RULES = (*_ALGEBRA, *_LAST)

_CHANCE_FOR_SHARED = 1 / 16
_MOST_NESTED_TRIALS = 5


def rules_on_arrays() -> tuple[Rule, ...]:
    """The rules besides RULES. They load late, so programs on matrices skip their operators."""
    from foretell.optimizer.rewrites import arrays

    return rules_in(arrays)


def run(program: Program, context: PassContext) -> Program:
    expanded, shapes = across_blocks.with_definitions(program)
    if shapes:
        trial = context._replace(firings=[])
        unreported = context._replace(firings=[])
        expanded = run_passes(expanded, [DEAD_CODE, COMMON_SUBEXPRESSIONS], unreported)
        expanded = _rewritten(expanded, trial)
        functions = (expanded.main, *expanded.functions.values())
        if not any(across_blocks.makes_dense(x.body, shapes) for x in functions):
            context.firings.extend(trial.firings)
            return expanded
    return _rewritten(program, context)


def _rewritten(program: Program, context: PassContext) -> Program:
    hops = (x for block in program.blocks() if isinstance(block, BasicBlock) for x in block.hops)
    others = rules_on_arrays() if any(x.info.is_array for x in hops) else ()
    algebra, last = _by_root((*_ALGEBRA, *others), context), _by_root(_LAST, context)

    def rewrite(block: BasicBlock) -> BasicBlock:
        for rules in (algebra, last):
            if any(hop.op in rules or hop.op in flags.FLAGGED for hop in block.hops):
                block = _Rewriter(rules, context).block(block, unflag=rules is algebra)
        return block

    return program.map_basic_blocks(rewrite)


def _by_root(rules: Iterable[Rule], context: PassContext) -> dict[str, list[Rule]]:
    settings = context.settings
    by_root: dict[str, list[Rule]] = {}
    for rule in rules:
        is_off = rule.name in settings.disable or (rule.reassociates and settings.strict_math)
        if not (is_off or (rule.for_kernels and settings.fusion == "never")):
            for root in rule.roots:
                by_root.setdefault(root, []).append(rule)
    return by_root


class _Rewriter:
    def __init__(self, rules: dict[str, list[Rule]], context: PassContext) -> None:
        self._rules = rules
        self._context = context
        self._consumers: Counter[Hop] = Counter()
        """The number of consumers of each hop in the rewritten DAG."""
        self._stored: set[Hop] = set()
        self._pinned: set[Hop] = set()
        self._checks: dict[Hop, list[Check]] = {}

    def block(self, block: BasicBlock, *, unflag: bool) -> BasicBlock:
        consumers = Counter(operand for hop in block.hops for operand in hop.inputs)
        roots = {statement.hop for statement in block.statements}
        consumers.update(roots)
        pinned = roots | compared_with_themselves(block) | with_extremes_taken(block)
        regrouped = chains.to_be_regrouped(block.hops, consumers)
        replaced: dict[Hop, Hop] = {}
        for hop in block.hops:
            current = hop.with_inputs(tuple([replaced[x] for x in hop.inputs]))
            if unflag and current.op in flags.FLAGGED:
                current = flags.without_flags(self._match(current))
            trials = _MOST_NESTED_TRIALS if hop in regrouped else 0  # so no rule by cost is tried
            replaced[hop] = current = self._settled(current, self._context.firings, trials, {})
            # Where a hop gives way to one of its inputs, it stops being that input's consumer.
            inherited = consumers[hop] - (current in self._consumers)
            for new in self._new_hops(current):
                self._consumers[new] = int(new is not current)
            self._consumers[current] += inherited
            self._stored.update([current] * (hop in roots))
            self._pinned.update([current] * (hop in pinned and consumers[hop] > 1))
        return with_fallbacks(block, replaced, self._checks, self._match)

    def _settled(self, hop: Hop, firings: list[Firing], trials: int, done: dict[Hop, Hop]) -> Hop:
        """Rewrites a hop and the new hops below it. `trials` counts the tentative rewrites around
        it.

        `done` keeps a new hop that has several consumers from becoming two.
        """
        if hop in self._consumers or not hop.inputs:
            return hop
        if hop not in done:
            inputs = tuple([self._settled(x, firings, trials, done) for x in hop.inputs])
            current = self._with_checks_of(hop, hop.with_inputs(inputs))
            done[hop] = self._after_rules(current, firings, trials)
        return done[hop]

    def _after_rules(self, hop: Hop, firings: list[Firing], trials: int) -> Hop:
        if hop.info.kind is Kind.UNKNOWN:  # perhaps invalid, and the error must stay as written
            return hop
        for rule in self._rules.get(hop.op, ()):
            if rule.by_cost and (trials >= _MOST_NESTED_TRIALS or not _is_sized(hop)):
                continue
            candidate = rule.apply(self._match(hop), *hop.inputs)
            if candidate is None or (rule.by_cost and _is_same(candidate, hop)):
                continue
            following: list[Firing] = []
            candidate = self._settled(candidate, following, trials + rule.by_cost, {})
            added = self._new_hops(candidate)
            shares = self._no_longer_needed(hop, {candidate}.union(*[x.inputs for x in added]))
            self._pass_on_checks(hop, candidate, added, shares)
            if _strands_federated(hop, candidate, added, any(x in self._checks for x in added)):
                continue
            if not rule.by_cost or self._is_cheaper(added, shares):
                checking = self._checking(added)
                rewrite = Rewrite(candidate, [*added, *checking], list(shares), rule.gives)
                firings.append(Firing(rule.name, hop.span, rewrite=rewrite))
                firings += [firing._replace(rewrite=None) for firing in following]
                return candidate
        return hop

    def _match(self, hop: Hop) -> Match:
        is_pinned = self._pinned.__contains__
        return Match(hop, lambda x: self._consumers[x] > 1, is_pinned, self._seconds, self._checked)

    def _checked(self, check: Check, hop: Hop) -> Hop:
        if hop not in self._consumers and check not in self._checks.setdefault(hop, []):
            self._checks[hop].append(check)
        return hop

    def _with_checks_of(self, old: Hop, new: Hop) -> Hop:
        for check in self._checks.get(old, ()):
            self._checked(check, new)
        return new

    def _pass_on_checks(
        self, old: Hop, new: Hop, added: Iterable[Hop], removed: Iterable[Hop]
    ) -> None:
        """A rule that takes a checked result apart leaves work that needs checks in its turn."""
        self._with_checks_of(old, new)
        takes_apart = any(x in self._checks for x in removed if x is not old)
        if takes_apart or keeps_digits in self._checks.get(old, ()):
            for hop in added:
                if hop.op == "%*%":
                    self._checked(keeps_digits, hop)
            if new not in self._checks:
                self._checked(is_finite, new)
            # Only the outermost sums, as those within a correction are meant to cancel.
            while new.op in ("t", *SUMS_AND_MEANS) and new not in self._consumers:
                new = (new if new.op == "t" else self._checked(keeps_digits, new)).inputs[0]

    def _checking(self, added: set[Hop]) -> set[Hop]:
        """The hops that the checks of the `added` ones need."""
        tests = [check(self._match(x), x) for x in added for check in self._checks.get(x, ())]
        return set().union(*map(self._new_hops, tests)) - added

    def _seconds(self, hop: Hop) -> float:
        return work_seconds(self._context.machine, hop)

    def _new_hops(self, root: Hop) -> set[Hop]:
        found, pending = set(), [root]
        while pending:
            hop = pending.pop()
            if hop not in self._consumers and hop not in found:
                found.add(hop)
                pending += hop.inputs
        return found

    def _is_cheaper(self, added: set[Hop], shares: Mapping[Hop, float]) -> bool:
        saved = sum(share * self._seconds(hop) for hop, share in shares.items())
        gain = saved - sum(map(self._seconds, added))
        if not gain > 0:
            return False
        # Checks are many small steps, so their calls count too.
        checking = [x for x in self._checking(added) if any(y.info.is_matrix for y in x.inputs)]
        calls = len(checking) * self._context.machine.matrix_call_seconds
        return calls + sum(map(self._seconds, checking)) < gain

    def _no_longer_needed(self, old: Hop, still_needed: Container[Hop]) -> dict[Hop, float]:
        """The hops that a rewrite may free, each with the share of its cost to count on."""
        shares, pending = {old: CLEARLY_CHEAPER}, [old]
        while pending:
            consumer = pending.pop()
            for hop in consumer.inputs:
                if hop not in still_needed and hop not in shares and hop not in self._stored:
                    # A shared hop goes only if its other consumers are rewritten too. That is
                    # assumed where it fills a sparse matrix in, since so much memory is at stake.
                    others = self._consumers[hop] > 1 and not across_blocks.steps_from_sparse(hop)
                    shares[hop] = shares[consumer] * (_CHANCE_FOR_SHARED if others else 1)
                    pending += [hop] * (shares[hop] >= CLEARLY_CHEAPER * _CHANCE_FOR_SHARED)
        return shares


def _strands_federated(old: Hop, new: Hop, added: set[Hop], is_checked: bool) -> bool:
    """Whether a rewrite is unfit for federated data, as a check that fetches values is."""
    if not any(x.info.spread for hop in (old, *added) for x in (hop, *hop.inputs)):
        return False
    from foretell.optimizer.sizes.spreads import may_replace

    return is_checked or not may_replace(old, new, added)


def _is_sized(hop: Hop) -> bool:
    """Whether all shapes are known and non-empty. A size of 0 would pass for a vector's 1."""
    infos = [x.info for x in (hop, *hop.inputs) if not (x.info.is_scalar or x.info.is_absent)]
    return bool(infos) and all(x.shape and 0 not in x.shape for x in infos)


@recursive
def _is_same(a: Hop, b: Hop) -> bool:
    return a is b or (a.op == b.op and bool(a.inputs) and all(map(_is_same, a.inputs, b.inputs)))
