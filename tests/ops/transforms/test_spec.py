import contextlib
import json
import re

import pyarrow as pa
import pytest

from foretell.errors import ScriptError
from foretell.ops.frames.lenient_json import parse_object
from foretell.ops.frames.transforms.spec import parse_spec
from tests.support.damage import damaged_text, search
from tests.support.operators import run

FRAME = pa.table({"colour": ["red", None, "blue"], "size": [1.0, 2.0, None]})


@pytest.mark.parametrize(
    "text",
    [
        '{"ids": true, "recode": [1, 2]}',
        "{ids:TRUE,recode:[1.0,2,],}",
        "{ 'ids': 'true' /* why */\n ,recode: [1 // first\n, 2\n] }\n",
        "{ids: true, recode: {attributes: [1, 2]}, omit: []}",
    ],
)
def test_lenient_spellings(text):
    assert parse_spec(text) == parse_spec("{ids: true, recode: [1, 2]}")


def test_words_and_escapes():
    text = r'{a: [zip code, 007, "x\"\n\u00e9\ud83d\ude00"]}'
    assert parse_object(text) == {"a": ["zip code", "007", 'x"\né😀']}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("recode: [colour]", "needs { at character 1"),
        ("{recode: [colour}", "needs a comma or ] at character 17"),
        ('{recode: ["colour]}', "a closed quote"),
        ("{a:" + "[" * 5000, "nested more than"),
        ("{omit: [], omit: []}", 'gives "omit" twice'),
        ("{recod: [colour]}", 'no key "recod"; did you mean recode?'),
        ("{recode: [color]}", "no such column; did you mean colour?"),
        ("{recode: [1]}", "numbers need ids: true"),
        ("{ids: true, recode: [colour]}", "names need ids: false"),
        ("{ids: true, recode: [3]}", "column 3 in recode, but the frame has only 2"),
        ("{recode: colour}", "needs a list for recode"),
        ("{recode: [colour], hash: [colour], K: 2}", "colour in both recode and hash"),
        ("{hash: [colour]}", "needs K to hash column colour"),
        ("{recode: [colour], bin: [size]}", "needs numbins to bin column size"),
        ("{bin: [{name: size, bins: 2}]}", "did you mean numbins?"),
        ("{bin: [{name: size, numbins: 0}]}", "numbins to be a whole number from 1"),
        ("{impute: [{name: size, method: global_men}]}", "did you mean global_mean?"),
        ("{impute: [{name: size, method: constant}]}", "needs a value to impute column size"),
        ("{scale: []}", "scale, which is not supported"),
        ("{}", '"red" in column colour is not a number; if it is a category, recode'),
    ],
    ids=lambda text: text[:30],
)
def test_errors_name_the_cause(spec, message):
    with pytest.raises(ScriptError, match=re.escape(message)):
        run("transformencode", FRAME, spec)


def test_a_damaged_spec_gives_a_result_or_a_script_error():
    whole = (
        '{ids: true, "dummycode": [1, 2], hash: [1], K: 4, omit: [2], '
        "bin: [{id: 2, method: 'equi-height', numbins: 2}], "
        "impute: [{id: 1, method: constant, value: x}]}"
    )
    strays = ["\\", "\0", "/*", "[]", "{}", '"\\ud800"', "recode", "bag_of_words", "global_mean"]

    def trial(chance):
        with contextlib.suppress(ScriptError):
            run("transformencode", FRAME, damaged_text(whole, chance, strays))

    search(trial, 400)


def test_lenient_json_reads_strict_json_as_json_does():
    whole = r"""{"a": [1, -2.5e3, "x\"\u00e9\n", []], "b": {"c": true, "d/": "//"}}"""

    def spelled(node):
        if isinstance(node, dict):
            return {key: spelled(x) for key, x in node.items()}
        if isinstance(node, list):
            return list(map(spelled, node))
        return node if isinstance(node, str) else json.dumps(node)

    def trial(chance):
        text = damaged_text(whole, chance, "{}[],:'")
        with contextlib.suppress(ScriptError, json.JSONDecodeError):
            # A regex needs \b as it is.
            found, strict = parse_object(text), text.replace(r"\b", r"\\b")
            assert found == spelled(json.loads(strict, parse_int=str, parse_float=str))

    search(trial, 400)
