"""Generates DML programs whose variables share values, change in place and change their sizes.

A size is written as DML, such as `nrow(A)`, so an expression is valid whatever A has become.
Elements are small whole numbers, NaN or Inf, so all correct plans agree to the last bit.
"""

import math
from random import Random

import numpy as np
import scipy.sparse as sp

MATRICES = ("A", "B", "C")
NUMBERS = ("a", "b")
VARIABLES = (*MATRICES, *NUMBERS)
_STATE = ", ".join(VARIABLES)
_DECLARED = ", ".join(
    [*[f"matrix[double] {x}" for x in MATRICES], *[f"double {x}" for x in NUMBERS]]
)
_MOST_LINES = 40
_ELEMENTWISE = ("+", "+", "-", "*", "*", ">", "<=", "==", "!=", "&", "|")
_OF_ELEMENTS = ("abs({})", "(-{})", "sign({})", "({} ^ 2)", "({} %% 3)", "(!{})", "floor({} / 2)")
_OF_ELEMENTS += (
    "is.nan({})",
    "replace(target={}, pattern=0, replacement=2)",
    "({} * 1)",
    "({} + 0)",
)
_OF_COLUMNS = ("rev({})", "cumsum({})", "cummax({})", "cummin({})", "roll({}, 1)", "t(t({}))")


class ChangingProgram:
    def __init__(self, seed, *, special_values, sparse, sizes=(1, 2, 3, 5, 9, 20)):
        self._random = Random(seed)
        self._special_values = special_values
        self._sparse = sparse
        self._counters = []
        self._functions = []
        self._loops = 0
        # The extremes of an empty matrix are infinite.
        self._has_empties = self._pick(True, False, False)
        self._has_extremes = special_values or not self._has_empties
        sizes = [self._pick(*sizes, *[0, 0] * self._has_empties) for _ in range(2)]
        elements = np.random.default_rng(seed)
        self.inputs = {x: self._input(elements, self._random.choices(sizes, k=2)) for x in MATRICES}
        self.inputs |= {x: self._pick(0.0, 1.0, 2.0, -3.0) for x in NUMBERS}
        for _ in range(self._pick(0, 0, 1, 2)):
            self._functions.append(self._function())
        self.text = "\n".join([*self._functions, self._statements(2), self._statements(1), ""])

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _input(self, elements, shape):
        matrix = elements.integers(-3, 4, shape) * 1.0
        sparse = self._sparse and self._pick(True, True, False)
        matrix[elements.random(shape) < (0.8 if sparse else 0.1)] = 0
        if self._special_values and matrix.size and self._pick(True, False):
            matrix.flat[elements.integers(matrix.size)] = self._pick(math.nan, math.inf, -math.inf)
        return sp.csr_array(matrix) if sparse else matrix

    # Statements

    def _function(self):
        name, body = f"f{len(self._functions)}", self._statements(1)
        if self._pick(True, False, False):
            body += f"\nif (depth > 0) [{_STATE}] = {name}({self._arguments()}, depth - 1)"
        return f"{name} = function({_DECLARED}, int depth) return ({_DECLARED}) {{\n{body}\n}}"

    def _arguments(self):
        return ", ".join([*self._random.choices(MATRICES, k=3), *self._random.sample(NUMBERS, 2)])

    def _statements(self, depth):
        kinds = [self._assignment] * 3 + [self._alias, self._update, self._update, self._resize]
        kinds.append(self._parfor)
        if depth:
            kinds += [lambda: self._branch(depth - 1)] + [lambda: self._loop(depth - 1)] * 2
        kinds += [self._call] * bool(self._functions)
        return "\n".join(self._pick(*kinds)() for _ in range(self._random.randint(1, 3)))

    def _assignment(self):
        shape = self._shape()
        return self._pick(
            f"{self._pick(*MATRICES)} = {self._matrix(*shape, 3)} %% 7",
            f"{self._pick(*MATRICES)} = {self._matrix(*shape, 2)} %% 7",
            f"{self._pick(*NUMBERS)} = as.double({self._number(2)} %% 7)",
            f"print({self._number(2)} + 0.0)",
        )

    def _alias(self):
        x, y, z = self._random.sample(MATRICES, 3)
        return self._pick(
            f"{x} = {y}",
            f"T = {x}; {x} = {y}; {y} = T",
            f"{x} = t({y})",
            f"{x} = {y}; {y} = -{y}",
            f"{x} = {y}\n{self._update(y)}",
            f"T = {self._pick(y, f'{y}[, ]', f'({y} * 1)')}\n{self._update(y)}\n{x} = T",
            f"L = list({y}, {z})\n{self._update(y)}\n{x} = as.matrix(L[1])",
            f"{x} = matrix({y}, ncol({y}), nrow({y}))\n{self._update(self._pick(x, y))}",
        )

    def _update(self, x=None):
        x = x or self._pick(*MATRICES)
        rows, cols = f"nrow({x})", f"ncol({x})"
        i, j = self._index(rows), self._index(cols)
        update = self._pick(
            f"{x}[{i}, {j}] = {self._number(1)} %% 7",
            f"{x}[{i}, ] = {self._matrix('1', cols, 2)} %% 7",
            f"{x}[, {j}] = {self._matrix(rows, '1', 2)} %% 7",
            f"{x}[1:{i}, ] = {x}[({rows} - {i} + 1):{rows}, ]",
            f"{x}[{i}:{rows}, 1:{j}] = ({x}[1:({rows} - {i} + 1), 1:{j}] * 2 + 1) %% 7",
            f"for (k in 1:{rows}) {x}[k, ] = ({x}[k, ] + {self._matrix('1', cols, 1)} + k) %% 7",
            f"for (k in 1:{cols}) a = a + sum({x}[, k] * {self._matrix(rows, '1', 0)})\na = a %% 7",
        )
        return f"if (length({x}) > 0) {{\n{update}\n}}"

    def _parfor(self):
        x, y = self._random.sample(MATRICES, 2)
        rows, cols = f"nrow({x})", f"ncol({x})"
        self._counters.append("p")
        row, column = self._matrix("1", cols, 2), self._matrix(rows, "1", 2)
        whole = self._matrix(rows, cols, 1)
        self._counters.pop()
        loop = self._pick(
            f"parfor (p in 1:{rows}) R[p, ] = (R[p, ] + {row}) %% 7",
            f"parfor (p in {cols}:1) R[, p] = {column} %% 7",
            f"parfor (p in 1:{rows}) {{ U = {x}; U[p, ] = {row} %% 7; R[p, 1] = sum(U) %% 7 }}",
            f"parfor (p in 1:{rows}) if (p %% 2 == 0) R[p, ] = {x}[p - 1, ]",
            f"parfor (p in 1:3) R += {whole} %% 7",
        )
        start = self._pick(x, f"-{x}", f"matrix(0, {rows}, {cols})")
        return f"if (length({x}) > 0) {{\nR = {start}\n{loop}\n{y} = R %% 7\n}}"

    def _resize(self):
        x, y = self._pick(*MATRICES), self._pick(*MATRICES)
        rows, cols = f"nrow({y})", f"ncol({y})"
        keeps_one = self._pick("TRUE", "FALSE" if self._has_empties else "TRUE")
        without = f"{x} = removeEmpty(target={y}, empty.return={keeps_one}, margin="
        groups = f"replace(target=abs({y}[, 1]) %% 4, pattern=NaN, replacement=0) + 1"
        return self._pick(
            f"if ({rows} < {_MOST_LINES}) {x} = rbind({y}, {self._matrix('1', cols, 1)} %% 7)",
            f"if ({cols} < {_MOST_LINES}) {x} = cbind({self._matrix(rows, '2', 1)} %% 7, {y})",
            f"if ({rows} > 1 & {cols} > 0) {x} = {y}[2:{rows}, ]",
            f"if (length({y}) > 0) {x} = {y}[{self._index(rows)}:{rows}, 1:{self._index(cols)}]",
            f"{without}'{self._pick('rows', 'cols')}')",
            f"{without}'rows', select={self._matrix(rows, '1', 1)} > 0)",
            f"if (length({y}) > 0) {x} = table(seq(1, {rows}), {groups})",
            f"if (length({y}) > 0) {x} = aggregate(target={y}, groups={groups}, fn='sum') %% 7",
            f"if ({cols} > 0) {x} = order(target={y}, by={self._index(cols)})",
            f"if ({cols} > 0) {x} = diag({y}[, 1])",
        )

    def _call(self):
        results = ", ".join([*self._random.sample(MATRICES, 3), *NUMBERS])
        name = f"f{self._random.randrange(len(self._functions))}"
        return f"[{results}] = {name}({self._arguments()}, {self._pick(0, 1, 2)})"

    def _branch(self, depth):
        branch = f"if ({self._number(1)} > {self._pick(0, 1, 2)}) {{\n{self._statements(depth)}\n}}"
        return branch + self._pick("", f" else {{\n{self._statements(depth)}\n}}")

    def _loop(self, depth):
        self._loops += 1
        i, last = f"i{self._loops}", self._pick(1, 2, 3, 5, f"{self._size()} %% 4", *self._counters)
        self._counters.append(i)
        body = self._statements(depth)
        self._counters.pop()
        goes_on = self._pick("", f" & {self._number(1)} != 1")
        return self._pick(
            f"for ({i} in 1:({last})) {{\n{body}\n}}",
            f"for ({i} in seq(1, {last}, 1)) {{\n{body}\n}}",
            f"{i} = 0\nwhile ({i} < {last}{goes_on}) {{\n{body}\n{i} = {i} + 1\n}}",
        )

    # Expressions

    def _size(self):
        x = self._pick(*MATRICES)
        return self._pick(f"nrow({x})", f"ncol({x})", f"nrow({x})", f"ncol({x})", "1", "3")

    def _shape(self):
        x = self._pick(*MATRICES)
        return self._pick(*[(f"nrow({x})", f"ncol({x})")] * 2, (self._size(), self._size()))

    def _index(self, size):
        return self._pick("1", size, *[f"({x} %% {size} + 1)" for x in ("2", *self._counters)])

    def _number(self, depth):
        if depth == 0:
            return self._pick(*NUMBERS, *self._counters, self._size(), "0", "1", "2", "(-1)")
        a, b = self._number(depth - 1), self._number(depth - 1)
        matrix, n = self._matrix(*self._shape(), depth), self._size()
        return self._pick(
            a,
            f"({a} {self._pick('+', '-', '*')} {b})",
            f"{self._pick('min', 'max')}({a}, {b})",
            f"({self._pick('sum', *['sum', 'min', 'max'] * self._has_extremes)}({matrix}) %% 7)",
            f"(trace({self._matrix(n, n, depth)}) %% 7)",
            f"(as.scalar({self._matrix('1', '1', depth)}) %% 7)",
        )

    def _leaf(self, rows, cols):
        known = []
        for x in MATRICES:
            n, m = f"nrow({x})", f"ncol({x})"
            forms = {(n, m): x, (m, n): f"t({x})", (n, "1"): f"rowSums({x} > 0)"}
            forms |= {("1", m): f"colSums({x} != 0)", (m, "1"): f"t(colSums({x} < 0))"}
            known += [forms[rows, cols]] * 8 if (rows, cols) in forms else []
        draw = f"sparsity={self._pick(1, 0.2)}, seed={self._random.randrange(99)}"
        return self._pick(
            *known,
            f"matrix({self._number(0)}, {rows}, {cols})",
            f"round(rand(rows={rows}, cols={cols}, min=-3, max=3, {draw}))",
        )

    def _matrix(self, rows, cols, depth):
        if depth == 0:
            return self._leaf(rows, cols)

        def of(rows, cols):
            return self._matrix(rows, cols, self._random.randrange(depth))

        def other():
            shape = self._pick((rows, cols), (rows, cols), (rows, "1"), ("1", cols), None)
            return of(*shape) if shape else self._number(0)

        k, op = self._size(), self._pick(*_ELEMENTWISE)
        makers = [
            lambda: f"({of(rows, cols)} {op} {other()})",
            lambda: f"({other()} {op} {of(rows, cols)})",
            lambda: f"({of(rows, '1')} {op} {of('1', cols)})",
            lambda: f"{self._pick('min', 'max')}({of(rows, cols)}, {other()})",
            lambda: f"ifelse({other()} > 0, {of(rows, cols)}, {other()})",
            lambda: self._pick(*_OF_ELEMENTS).format(of(rows, cols)),
            lambda: self._pick(*_OF_COLUMNS).format(of(rows, cols)),
            lambda: f"t({of(cols, rows)})",
            lambda: f"({of(rows, k)} %*% {of(k, cols)} %% 11)",
            lambda: f"({of(rows, k)} %*% {of(k, cols)})" if depth == 1 else of(rows, cols),
            lambda: f"matrix({of(cols, rows)}, {rows}, {cols}, {self._pick('TRUE', 'FALSE')})",
        ]
        fold = self._pick("Sums", *["Sums", "Mins", "Maxs"] * self._has_extremes)
        makers += [lambda: f"row{fold}({of(rows, k)})"] * 4 * (cols == "1")
        makers += [lambda: f"rowIndexMax(cbind({of(rows, k)}, {of(rows, '1')}))"] * (cols == "1")
        makers += [lambda: f"col{fold}({of(k, cols)})"] * 4 * (rows == "1")
        return self._pick(*makers)()
