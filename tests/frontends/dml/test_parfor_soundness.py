"""Holds the analysis against the elements that generated loops really touch."""

import itertools
import random

from foretell.errors import ScriptError
from foretell.frontends.dml.sources import text_source
from foretell.frontends.dml.translate import Translator
from foretell.ir.blocks import For

# Each of these means the same in DML and in Python.
OUTER = ["i", "i+1", "i-1", "2*i", "2*i+1", "(i-1)*n+1", "i*n", "n", "1", "2", "n-i", "min(n,i)"]
INNER = ["j", "j+1", "i+j", "(i-1)*n+j", "3*i+j", "2*j", "i-j", "3*i-j"]
HEADERS = [("1", "4"), ("4", "1"), ("2", "n"), ("1", "7", "2"), ("1", "9", "n")]


def counted(bounds, values):
    first, last, *step = [eval(bound, dict(values)) for bound in bounds]
    step = step[0] if step else 1 if first <= last else -1
    return range(first, last + (1 if step > 0 else -1), step)


def elements(access, values):
    axes = [range(eval(x[0], dict(values)), eval(x[-1], dict(values)) + 1) for x in access]
    return set(itertools.product(*axes))


def spelled(access):
    return "R[" + ", ".join(":".join(axis) for axis in access) + "]"


def is_taken_as_independent(header, inner, write, read):
    text = f"""n = $1; R = matrix(0, 9, 9)
    parfor (i in seq({", ".join(header)}))
      for (j in {":".join(inner)}) {spelled(write)} = sum({spelled(read)})"""
    try:
        program = Translator(text_source("<script>", text), {"1": 3}, None).script([], ["R"])
    except ScriptError:
        return False
    loop = next(block for block in program.blocks() if isinstance(block, For))
    return loop.parallel.in_order_because is None


def test_loops_taken_as_independent_are():
    rng = random.Random(1)

    def access():
        return [rng.choices(OUTER + INNER, k=rng.choice([1, 1, 2])), [rng.choice(["1", "j", "i"])]]

    accepted = 0
    for _ in range(600):
        header, inner, write = rng.choice(HEADERS), rng.choices(OUTER, k=2), access()
        read = rng.choice([write, access()])
        if not is_taken_as_independent(header, inner, write, read):
            continue
        accepted += 1
        for n in (1, 2, 5):
            written, seen = {}, {}
            for i in counted(header, {"n": n}):
                points = [{"n": n, "i": i, "j": j} for j in counted(inner, {"n": n, "i": i})]
                written[i] = set().union(*[elements(write, point) for point in points])
                seen[i] = written[i].union(*[elements(read, point) for point in points])
            for mine, theirs in itertools.permutations(written, 2):
                assert not written[mine] & seen[theirs], (header, inner, write, read, n)
    assert accepted > 50
