"""Native loops leave the same traces as loops that run step by step."""

from pathlib import Path

import numpy as np
import pytest

import foretell as ft
from foretell.lineage import recorder
from foretell.lineage.pages import HEADER, LONGEST_STEP
from foretell.runtime import parfor_plan

LOOPS = {
    "small matrices": "for (i in 1:40) R = tanh(R %*% R) + i / 7",
    "single elements": """for (i in 1:3) for (j in 1:3)
        R[i, j] = as.scalar(R[j, i]) * 2 - as.scalar(R[1, j])""",
    "branches": """while (sum(R) < 1e4) { if (sum(R) %% 2 < 1) R = R * 1.5
        else R[2, ] = R[2, ] + 1 }""",
    "numbers of each type": """k = 0; for (i in 1:30) { odd = i %% 2 == 1
        if (i > 10) k = k + 0.5
        R = ifelse(odd, R + k, R - i / 9) / (1 + 1 / (-0.0 * i) ^ -2) }""",
    "several results": """s = 0; S = R; for (i in 1:30) { s = s + sum(S); S = S / 2 + R; R = R / s }
        R = R + S * s""",
    "side exits": """for (i in 1:30) { R = R / 2 + i
        if (i %% 7 == 0) R = R + rand(rows=3, cols=3, seed=i) }""",
    "inside a parfor": """S = matrix(0, 6, 3); parfor (i in 1:6) { v = R[1, ]
        for (j in 1:60) v = v %*% R / (j + i); S[i, ] = v }
        R = S""",
}


def traced(loop, folder, **plan):
    path = folder / "R"
    text = f'R = rand(rows=3, cols=3, seed=1)\n{loop}\nwrite(R, "{path}", format="binary")'
    value = ft.compile(text, outputs="R", lineage=True, **plan).run()["R"]
    return value, Path(f"{path}.lineage").read_text()


@pytest.fixture
def pages(monkeypatch):
    made, page = [], recorder.Page
    monkeypatch.setattr(recorder, "Page", lambda *x: made.append(page(*x)) or made[-1])
    monkeypatch.setattr(parfor_plan.IterationCost, "pays_for_threads", lambda *_: True)
    return made


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_a_native_loop_leaves_the_whole_trace(loop, tmp_path, pages):
    _, expected = traced(loop, tmp_path, optimize=False)
    assert not pages
    value, trace = traced(loop, tmp_path, fusion="always", threads=2)
    assert any(x.step_at(HEADER) for x in pages)
    assert trace == expected
    np.testing.assert_allclose(ft.replay(tmp_path / "R"), value, rtol=1e-9)


def test_a_loop_goes_on_in_a_new_page(tmp_path, pages, monkeypatch):
    monkeypatch.setattr(recorder, "_FEWEST_WORDS_IN_A_PAGE", LONGEST_STEP + 10)
    loop = "for (i in 1:60) for (j in 1:70) R[1, j %% 3 + 1] = as.scalar(R[1, 1]) / 2 + i"
    assert traced(loop, tmp_path, fusion="always")[1] == traced(loop, tmp_path, fusion="never")[1]
    assert sum(x.is_full for x in pages) > 1


def test_an_error_in_a_traced_native_loop_names_its_line(tmp_path, pages):
    with pytest.raises(ft.ScriptError, match=r":2:"):
        traced("for (i in 1:9) R[i, 1] = sum(R)", tmp_path, fusion="always")
    assert pages


def test_a_loop_over_lazy_arrays_is_traced_natively(pages):
    start = ft.asarray(np.zeros(4))
    end = ft.while_loop(lambda x: x.sum() < 90, lambda x: x + np.cos(x) ** 2 + 1, start)
    found = ft.replay(end.lineage(fusion="always"))
    assert pages
    np.testing.assert_allclose(found.ravel(), end.compute(), rtol=1e-9)
