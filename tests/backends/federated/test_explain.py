"""What the reports say of a federated plan."""

import json
from importlib.resources import files

import jsonschema
import numpy as np
import pytest

import foretell as ft
from foretell import reports
from tests.support.sites import federated_call

X = np.random.default_rng(0).normal(size=(90_000, 4))
LOOP = """
w = matrix(1, 4, 1)
for (i in 1:$trips)
  w = w - t(X) %*% tanh(X %*% w) / 1e6
print(sum(w))"""


def program(sites, level, iterations=3, rows=90_000):
    head = f"X = {federated_call(sites, f'{level}/E{rows}.npy', X[:rows])}"
    return ft.compile(head + LOOP, args={"trips": iterations}, fusion="never")


def test_the_default_report_has_the_bytes_of_each_site(sites):
    text = str(program(sites, "sums").explain(analyze=True))
    assert "here and at 3 sites" in text
    for site in sites:
        assert f"site {site.address}: " in text
    assert "in 4 requests; sums/E90000.npy (aggregates of 5+ rows)\n  measured: " in text
    assert "at the sites, because its rows may not leave them" in text


def test_a_forecast_does_not_promise_that_an_aggregate_may_leave(sites):
    caveat = "a site refuses an aggregate to which too few rows contribute"
    assert caveat in str(program(sites, "sums").explain())
    assert caveat not in str(program(sites, "public").explain())


def test_json_follows_the_schema_and_other_formats_work(sites):
    plan = program(sites, "sums").explain(analyze=True)
    document = json.loads(plan.to_json())
    schema = json.loads(files(reports).joinpath("json_plan.schema.json").read_text())
    jsonschema.validate(document, schema)
    assert document["counts"]["federated"] == 4
    for site in document["sites"]:
        assert site["bytes_from"] == pytest.approx(site["actual"]["bytes_from"], rel=0.05)
        assert site["bytes_to"] == pytest.approx(site["actual"]["bytes_to"], rel=0.1)
    assert "here and at 3 sites" in plan.to_html()
    assert "digraph" in plan.to_dot()
    assert json.loads(plan.to_trace())


def test_instructions_and_hops_show_the_memo_table(sites):
    compiled = program(sites, "sums")
    runtime, hops = (str(compiled.explain(level)) for level in ("runtime", "hops"))
    assert "size CP/SP/FED = " in runtime
    assert "FED tanh _mVar0.MATRIX.FP64 _mVar1.MATRIX.FP64 FOUT" in runtime
    assert "# Number of HOPs in Memo = 4" in hops
    assert ", FED FOUT [aggregates]" in hops
    memo = reports.explain_memo(compiled)
    assert all(line.strip() in hops for line in memo.splitlines())
    (hop,) = (x for block in compiled.view.blocks for x in block.hops if x.op == "u(tanh)")
    refused = f"rows of sums/E90000.npy (aggregates) would leave {sites[0].address}"
    assert [(x.backend, *x.outputs, x.rejection) for x in hop.candidates] == [
        ("CP", "LOUT", refused),
        ("FED", "FOUT", None),
        ("FED", "LOUT", refused),
    ]
    assert hop.candidates[2].transfer_seconds > hop.candidates[1].transfer_seconds > 0


def test_public_rows_are_collected_once_if_a_loop_is_long_enough(sites):
    def traffic(iterations):
        plan = program(sites, "public", iterations).explain(analyze=True)
        site = json.loads(plan.to_json())["sites"][0]
        assert site["bytes_from"] == pytest.approx(site["actual"]["bytes_from"], rel=0.05)
        return site["actual"]["requests"], site["actual"]["bytes_from"] > 20_000 * 4 * 8

    assert traffic(1) == (2, False)
    assert traffic(40) == (2, True)
