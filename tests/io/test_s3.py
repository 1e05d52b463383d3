"""URLs against an S3-style server that these tests start on the loopback interface."""

import json
import os
import threading
import uuid

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

import foretell as ft
from foretell.errors import ScriptError
from foretell.ops.values import ListValue
from tests.io.blocks import assert_reads_alike, on_disk
from tests.io.files import read, write
from tests.io.test_block_reads import DENSE, NAMES

DENIED = "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


class Server:
    """moto's S3, which counts what it serves and can refuse to delete."""

    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app

        self._application = DomainDispatcherApplication(create_backend_app)
        self.requests, self.sent_bytes, self.may_delete = [], 0, True

    def __call__(self, environment, start):
        request = Request(environment)
        self.requests.append(f"{request.method} {request.full_path}")
        if not self.may_delete and (request.method == "DELETE" or "delete" in request.args):
            return Response(DENIED, 403)(environment, start)
        content = b"".join(self._application(environment, start))
        self.sent_bytes += len(content)
        return [content]


@pytest.fixture(scope="module")
def server():
    served = Server()
    listener = make_server("127.0.0.1", 0, served, threaded=True)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    served.address = f"http://127.0.0.1:{listener.port}"
    with pytest.MonkeyPatch.context() as patch:
        for name in [*os.environ]:
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        client = {"endpoint_url": served.address, "key": "dummy", "secret": "dummy"}
        patch.setitem(fsspec.config.conf, "s3", client)
        yield served
    listener.shutdown()


@pytest.fixture
def bucket(server):
    server.may_delete = True
    fsspec.filesystem("s3").mkdir(name := uuid.uuid4().hex, acl="public-read")
    return f"s3://{name}"


def keys_in(bucket):
    system = fsspec.filesystem("s3")
    system.invalidate_cache()
    return [x.partition("/")[2] for x in system.find(bucket)]


@pytest.mark.parametrize("name", NAMES)
def test_round_trips(bucket, name):
    np.testing.assert_equal(read(url := write(DENSE, f"{bucket}/a/x", format=name)), DENSE)
    assert_reads_alike(on_disk(), url)
    assert set(keys_in(bucket)) <= {"a/x", "a/x.mtd"}


def test_lists_and_partitions(bucket):
    assert read(write(ListValue((2.5, "a")), f"{bucket}/list")).items == (2.5, "a")
    table = pa.table({"a": [0.5, 1.5], "year": [1, 2]})
    pq.write_to_dataset(table, f"{bucket[5:]}/x", ["year"], filesystem=fsspec.filesystem("s3"))
    np.testing.assert_equal(read(f"{bucket}/x"), [[0.5, 1], [1.5, 2]])


def test_a_file_is_not_fetched_again_for_each_look(server, bucket):
    content = b"0.123456789,0.123456789,0.123456789,0.123456789\n" * 420_000
    fsspec.filesystem("s3").pipe(f"{bucket}/x.csv", content)
    server.requests, server.sent_bytes = [], 0
    program = ft.compile(
        f'n = nrow(read("{bucket}/x.csv") %*% rand(rows=4, cols=1))', outputs=["n"]
    )
    assert program.run()["n"] == 420_000
    assert len(server.requests) < 60
    assert server.sent_bytes < 2.2 * len(content)  # a pass that counts the lines, and the read


def test_a_file_that_is_replaced_is_read_anew(bucket):
    for number in (1, 2):
        assert read(write(np.full((1, 1), float(number)), f"{bucket}/x.csv")) == number


@pytest.mark.parametrize("value", [DENSE, ListValue((1,))])
def test_a_mistyped_bucket_is_not_created(bucket, value):
    with pytest.raises(ScriptError, match=r"cannot write .* bucket does not exist"):
        write(value, f"{bucket}x/out/x.csv")
    assert not fsspec.filesystem("s3").exists(f"{bucket}x")


def test_a_write_needs_no_leave_to_delete(server, bucket):
    server.may_delete = False
    for rows, name in ((3, "csv"), (2, "text"), (1, "npy")):
        np.testing.assert_equal(read(write(DENSE[:rows], f"{bucket}/x", format=name)), DENSE[:rows])
    assert keys_in(bucket) == ["x", "x.mtd"]


def test_the_query_comes_after_the_name_of_the_metadata(server, bucket):
    system = fsspec.filesystem("s3")
    for name, content in {"x": "1|2\n", "x.mtd": json.dumps({"data_type": "frame"})}.items():
        system.pipe(f"{bucket}/{name}", content.encode(), ACL="public-read")
    server.requests = []
    assert isinstance(read(f"{server.address}/{bucket[5:]}/x?token=1", sep="|"), pa.Table)
    assert {x.rpartition("/")[2] for x in server.requests} == {"x?token=1", "x.mtd?token=1"}
