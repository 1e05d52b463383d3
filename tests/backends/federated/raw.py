"""A client that sends whatever it is given, without the checks of the real one."""

from contextlib import suppress

import numpy as np
from pyarrow import flight

from foretell.backends.federated import wire


class Raw:
    def __init__(self, site):
        direct = [("grpc.enable_http_proxy", 0)]
        self._client = flight.FlightClient(f"grpc+tcp://{site.address}", generic_options=direct)
        options = flight.FlightCallOptions(timeout=60)
        descriptor = flight.FlightDescriptor.for_command(b"")
        self.writer, self._reader = self._client.do_exchange(descriptor, options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._reader.cancel()
        with suppress(flight.FlightError):
            self.writer.close()

    def reply(self):
        def following():
            return self._reader.read_chunk().app_metadata

        return wire.Message(following(), following, np.inf)

    def ask(self, *steps, body=()):
        for buffer in wire.buffers_of({"steps": steps}, list(body)):
            self.writer.write_metadata(buffer)
        return self.reply()

    def values(self, *steps, body=()):
        reply = self.ask(*steps, body=body)
        assert "error" not in reply.header, reply.header
        return [x if "level" in str(x) else reply.value(x) for x in reply.header["values"]]

    def refusal(self, *steps, body=()):
        reply = self.ask(*steps, body=body)
        assert "values" not in reply.header
        assert reply.header["bytes"] == 0
        return reply.header["error"]


def opening(path, name=1, turned=False):
    return {"open": path, "turned": turned, "as": name}


def running(work, *operands, name=None):
    return {"run": work, "in": operands, "as": [name]}


def ref(name):
    return {"ref": name}
