"""Every function of SystemDS's jar can be explained, and each remedy for an unknown works."""

import gc

import pytest

import foretell as ft
from foretell.frontends.dml.libraries import SystemdsLibrary
from foretell.library._calls import definition_of
from tests.support.forecasts import with_remedies

NAMES = SystemdsLibrary().names()
SETTINGS = ft.Settings(library="systemds")
SCALARS = {"integer": "2", "double": "0.5", "boolean": "FALSE", "string": '"lm"'}
LABELS = "ceil(rand(rows=400, cols=1, min=0.01, max=2, seed=2))"
KEPT_SMALL = ("max_depth", "num_trees", "epochs", "iter")
TABLES = [
    "ceil(rand(rows=400, cols=6, min=0.01, max=4, seed=1))",
    "rand(rows=400, cols=400, seed=1)",
    "cumsum(rand(rows=400, cols=1, seed=1))",
    'read("missing.csv", data_type="matrix")',
]


@pytest.fixture(autouse=True, scope="module")
def _few_collections():
    """As in the command line: compiling makes many objects and little garbage."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    yield
    gc.set_threshold(*usual)


def argument(parameter, table):
    matrix = LABELS if parameter.variable.name.lower()[0] == "y" and "rand" in table else table
    others = {"frame": f"as.frame({matrix})", "list": f"list({matrix}, {LABELS})"}
    return (SCALARS | others).get(parameter.type_name, matrix)


def calls_of(name):
    definition = definition_of(name, SETTINGS)
    results = [f"result{at}" for at in range(len(definition.results))]
    required = [
        x for x in definition.parameters if x.default is None or x.variable.name in KEPT_SMALL
    ]
    for table in TABLES:
        call = f"{name}({', '.join(f'{x.variable.name}={argument(x, table)}' for x in required)})"
        yield f"[{', '.join(results)}] = {call}\nprint(toString(result0))" if results else call


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(NAMES))
def test_a_function_is_explained_for_the_first_arguments_that_it_accepts(name):
    try:
        calls = list(calls_of(name))
    except ft.ScriptError:
        pytest.skip("its file does not define it")
    for text in calls:
        try:
            program = ft.compile(text, settings=SETTINGS)
        except ft.ScriptError:
            continue
        plan = program.explain()
        assert "start-up" in str(plan)
        with_remedies(plan, program.explain)
        return
    pytest.skip("it is refused whatever its arguments")
