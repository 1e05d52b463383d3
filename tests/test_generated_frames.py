"""Generated frames and specs give the same files and text whole, streamed and on workers."""

import json
import math
from random import Random

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import foretell as ft
from tests.support.scripts import REFERENCE, printed_with
from tests.support.seeds import seeds

WORDS = ["red", "Green", "blue sky", "a,b", 'say "no"', "é·ü", "0", "red red sky"]
NUMBERS = [0.0, -0.0, 1.0, 2.5, -3.25, 0.1, 1e15, 1e-7]
ELEMENTS = {
    "text": (pa.string(), lambda rng: rng.choice(WORDS)),
    "digits": (pa.string(), lambda rng: str(rng.randrange(9))),
    "double": (pa.float64(), lambda rng: rng.choice([*NUMBERS, math.nan, rng.random()])),
    "spread": (pa.float64(), lambda rng: rng.gauss(0, 1e3)),
    "whole": (pa.int64(), lambda rng: rng.randrange(-2, 5)),
    "flag": (pa.bool_(), lambda rng: rng.random() < 0.5),
}


def drawn_frame(rng):
    """Columns are named by their kind. The first row has no gaps."""
    rows, columns = rng.randrange(2, 30), {}
    for at, kind in enumerate(rng.choices(list(ELEMENTS), k=rng.randrange(2, 6))):
        (column_type, draw), gaps = ELEMENTS[kind], rng.choice([0, 0, 0.2, 0.8])
        elements = [None if row and rng.random() < gaps else draw(rng) for row in range(rows)]
        columns[f"{kind}_{at}"] = pa.array(elements, column_type)
    return pa.table(columns)


def drawn_spec(rng, names):
    spec = {"K": 5}
    for name in names:
        codings = ["recode", "dummycode", "hash", "bag_of_words", "word_embedding"]
        is_text = name.startswith("text")
        coding = rng.choice(codings if is_text else [*codings, None, None, "bin", "bin", "bin"])
        if coding == "bin":
            method = rng.choice(["equi-width", "equi-height"])
            entry = {"name": name, "method": method, "numbins": rng.randrange(1, 6)}
            spec.setdefault("bin", []).append(entry)
        elif coding:
            spec.setdefault(coding, []).append(name)
        if coding in ("bin", "hash") and rng.random() < 0.5:
            spec.setdefault("dummycode", []).append(name)
        if rng.random() < 0.4:
            method = rng.choice(["global_mode", "constant", *["global_mean"] * (not is_text)])
            spec.setdefault("impute", []).append({"name": name, "method": method, "value": "7.5"})
        elif rng.random() < 0.15:
            spec.setdefault("omit", []).append(name)
    return spec


def encoding(rng, frame):
    spec = drawn_spec(rng, frame.column_names)
    decodes = not spec.keys() & {"bag_of_words", "word_embedding"}
    return f"""
    spec = '{json.dumps(spec)}'
    E = matrix(seq(1, 80), 40, 2)
    [X, M] = transformencode(target=F, spec=spec, embedding=E)
    [Y, N] = transformencode(target=F[1:{1 + frame.num_rows // 2}, ], spec=spec, embedding=E)
    write(X, $out + "/X.csv")
    write(M, $out + "/M.csv", header=TRUE)
    write(transformapply(target=F, spec=spec, meta=N, embedding=E), $out + "/Y.csv")
    {"F = transformdecode(target=X, spec=spec, meta=M)" * decodes}
    """


def reshaping(rng, frame):
    steps = [
        "F = F[ceil(nrow(F) / 3):nrow(F), ]",
        "F = F[, ceil(ncol(F) / 2):ncol(F)]",
        "F = F[1:ceil(nrow(F) / 2), 1:ceil(ncol(F) / 2)]",
        "F = cbind(F, F[, as.scalar(colnames(F)[1, ncol(F)])])",
        "F = cbind(as.frame(seq(1, nrow(F)), list('number')), F)",
        "F = rbind(F, rev(F))",
        "F = rbind(F, as.frame(matrix(0.5, 4, ncol(F))), F)",
        "F = removeEmpty(target=F, margin='rows')",
        "F = removeEmpty(target=F, margin='cols')",
        "F = removeEmpty(target=F, margin='rows', select=as.matrix(F[, 1] > F[, ncol(F)]))",
        "F = removeEmpty(target=F, margin='rows', select=as.matrix(F[, 1] != 'red'))",
        "F = removeEmpty(target=F, margin='cols', select=t(seq(1, ncol(F)) %% 2))",
        "F = replace(target=F, pattern=1, replacement=0.5)",
        "F = replace(target=F, pattern=NaN, replacement='none')",
        "F = map(F, 'x -> x + x.length()')",
        "F = dropInvalidLength(F, matrix(3, 1, ncol(F)))",
        "F = applySchema(F, frame('STRING', 1, ncol(F)))",
        "F = order(target=F, by=1)",
        "F[nrow(F), 1] = F[1, 1]",
        "print(colSums(as.matrix(is.na(F))))",
        "print(typeof(F))",
        "print(as.scalar(F[nrow(F), ncol(F)]))",
        "print(removeEmpty(target=F, margin='rows', select=0*seq(1,nrow(F)), empty.return=FALSE))",
    ]
    return "\n".join(rng.choices(steps, k=4))


def outcome(settings, script, folder):
    folder.mkdir()
    lines = printed_with(settings, script.replace("$out", repr(str(folder))))
    files = {x.name: x.read_bytes() for x in folder.glob("*.csv")}
    table = pyarrow.parquet.read_table(folder / "F.parquet")
    return lines, files, table.schema, repr(table.to_pydict())


def check(seed, steps, on_blocks, folder):
    rng = Random(seed)
    frame, source = drawn_frame(rng), folder / rng.choice(["in.csv", "in.parquet"])
    write = pyarrow.csv.write_csv if source.suffix == ".csv" else pyarrow.parquet.write_table
    write(frame, source)
    # By chance the last row may be the sum of the others, and so look like totals.
    options = ", header=TRUE, footer=0" * (source.suffix == ".csv")
    script = f"""
    F = read("{source}", data_type="frame"{options})
    {steps(rng, frame)}
    print(toString(F, rows=4))
    print(F)
    write(F, $out + "/F.csv", header=TRUE)
    write(F, $out + "/F.parquet")
    """
    settings = ft.Settings(verify=True, block_rows=rng.randrange(1, 6), **on_blocks)
    expected = outcome(REFERENCE, script, folder / "whole")
    assert outcome(settings, script, folder / "blocks") == expected


@pytest.mark.slow
@pytest.mark.parametrize("steps", [encoding, reshaping])
@pytest.mark.parametrize("seed", seeds(40))
def test_streamed(seed, steps, tmp_path):
    check(seed, steps, {"execution": "streamed"}, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("steps", [encoding, reshaping])
@pytest.mark.parametrize("seed", seeds(6))
def test_on_workers(seed, steps, cluster, tmp_path):
    check(seed, steps, {"execution": "distributed", "cluster": cluster}, tmp_path)
