import pyarrow as pa
import pytest

import foretell
from foretell.settings import Settings

PLANTS = """
F = setNames(frame(data=["fern", 8, 12.5, TRUE, "moss", 40, 1.5, FALSE, "ivy", 8, 0, TRUE],
                   rows=3, cols=4, schema=["STRING", "INT64", "FP64", "BOOLEAN"]),
             ["kind", "leaves", "height", "potted"])
"""


@pytest.fixture(params=[True, False], ids=["optimized", "reference"])
def result(request):
    """The value of R after a script, which may use the frame F and the named inputs."""

    def run(script, **inputs):
        inputs["arrow"] = pa.table({"a": [""]})  # so that frames come back as Arrow tables
        settings = Settings(verify=True, optimize=request.param)
        program = foretell.compile(PLANTS + script, inputs=inputs, outputs=["R"], settings=settings)
        return program.run(**inputs)["R"]

    return run


@pytest.fixture
def rows(result):
    def run(script, **inputs):
        columns = [column.to_pylist() for column in result(script, **inputs).columns]
        return [list(row) for row in zip(*columns, strict=True)]

    return run
