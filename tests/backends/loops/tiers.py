"""Runs a script natively and on the reference path, and holds the two against each other."""

import io
from contextlib import redirect_stdout
from unittest import mock

import numpy as np

import foretell as ft
from foretell.backends.cpu.loops import whole_program
from foretell.backends.cpu.loops.launch import Launcher

NATIVE = ft.Settings(fusion="always", disable=frozenset({"vectorization"}))


def observed(text, settings, outputs, inputs):
    with redirect_stdout(io.StringIO()) as output:
        try:
            result = ft.compile(text, inputs=inputs, outputs=outputs, settings=settings).run()
        except ft.ScriptError as error:
            result = {"error": str(error)}
    return result | {"printed": output.getvalue()}


def agreed(text, outputs=(), *, settings=NATIVE, tolerance=1e-9, **inputs):
    """The outputs, and how each call of native code ended."""
    untouched = {name: x.copy() for name, x in inputs.items() if isinstance(x, np.ndarray)}
    expected = observed(text, ft.Settings(optimize=False), outputs, inputs)
    outcomes, call = [], Launcher.__call__

    def recording(*arguments):
        outcomes.append(call(*arguments))
        return outcomes[-1]

    with mock.patch.object(Launcher, "__call__", recording):
        actual = observed(text, settings, outputs, inputs)
    assert actual.keys() == expected.keys(), (text, actual, expected)
    for name, value in expected.items():
        assert type(actual[name]) is type(value), (name, text)
        if isinstance(value, np.ndarray) or (tolerance and isinstance(value, float)):
            np.testing.assert_allclose(
                actual[name], value, tolerance, tolerance, err_msg=f"{name}\n{text}", strict=True
            )
        else:
            assert repr(actual[name]) == repr(value), (name, text)
    for name, matrix in untouched.items():
        np.testing.assert_array_equal(inputs[name], matrix)
    return actual, outcomes


def wholly_native(text, outputs, **options):
    actual, outcomes = agreed(text, outputs, **options)
    assert [outcome.block for outcome in outcomes] == [None], text
    return actual


def computed_natively(lazy, settings, *, as_one_program):
    """The values, and whether one call of native code gave them."""
    endings, call_loop, compile_whole = [], Launcher.__call__, whole_program.compile_whole

    def recording_loop(*arguments):
        outcome = call_loop(*arguments)
        endings.append(outcome.block is None)
        return outcome

    def recording_program(*arguments):
        native = compile_whole(*arguments) if as_one_program else None
        return native and (lambda *x: endings.append(results := native(*x)) or results)

    with (
        mock.patch.object(Launcher, "__call__", recording_loop),
        mock.patch.object(whole_program, "compile_whole", recording_program),
    ):
        values = ft.compute(*lazy, settings=settings)
    return values, len(endings) == 1 and bool(endings[0])
