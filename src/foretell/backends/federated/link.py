"""The client's connection to one site: a Flight exchange, served by a thread of its own.

Steps that need no answer are deferred, and sent with the next one that does.
"""

from __future__ import annotations

import atexit
import math
import os
import re
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import suppress
from itertools import count
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, NamedTuple

from foretell.backends.federated import wire
from foretell.backends.federated.access import Access, load_flight
from foretell.backends.federated.traffic import Meter, current_meter
from foretell.backends.federated.wire import Body, Json, MalformedError, Message
from foretell.errors import ScriptError
from foretell.ir.spans import Span
from foretell.support.forks import new_lock

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_BEFORE_HANGING_UP = 2.0
_SIGNS_IN_A_TIMEOUT = 4
_MOST_DEFERRED_STEPS = 256
_MOST_DEFERRED_BYTES = 2**24
_WENT_DOWN = "went down, and the values that it held are lost"


class SiteError(ScriptError):
    """A site cannot be reached, or refuses a request."""


class LostError(SiteError):
    """A connection that once worked has ended."""


class Request(NamedTuple):
    json: Json
    body: Body
    span: Span | None = None
    """The source position of a deferred request, whose error arrives later."""


class PendingReply(NamedTuple):
    link: Link
    reply: Future[Message]


class Piece:
    """A handle to a matrix at a site. The site drops the matrix when the handle is freed."""

    __slots__ = ("link", "name")

    def __init__(self, link: Link) -> None:
        self.link, self.name = link, link.new_name()

    def __del__(self) -> None:
        self.link.release(self.name)


class Link:
    def __init__(self, site: str, access: Access) -> None:
        self.site = site
        self._timeout = access.timeout
        self._flight = load_flight()
        self._headers = access.headers(site)
        self._client = self._flight.FlightClient(**access.client_options(site))
        self._reader: Any = None
        self._writer: Any = None
        self._process = os.getpid()
        self._lock = new_lock()
        self._names, self._live = count(1), set[int]()
        self._deferred: deque[Request | int] = deque()
        """A number is the name of a value to drop."""
        self._deferred_bytes = 0
        self._batches: SimpleQueue[tuple[list[Request], Future[Message], Meter | None]] = (
            SimpleQueue()
        )
        self._failure: str | None = None
        self._idle_seconds = math.inf
        Thread(target=self._serve, name=f"site {site}", daemon=True).start()

    @property
    def is_open(self) -> bool:
        return self._failure is None and self._process == os.getpid()

    def require_open(self) -> None:
        if not self.is_open:
            raise self._error(
                self._failure
                or "holds these values for the parent process; open the matrix again after a fork"
            )

    def new_name(self) -> int:
        self._live.add(name := next(self._names))
        return name

    def release(self, name: int) -> None:
        """Queues the drop of a value. It takes no lock, as the garbage collector may call it."""
        self._deferred.append(name)
        self._live.discard(name)

    def defer(self, step: Request) -> PendingReply | None:
        """Queues a step, and sends the queue if it has grown too large."""
        self.require_open()
        self._deferred.append(step._replace(body=[x.copy() for x in step.body]))
        self._deferred_bytes += sum(map(len, step.body))
        is_full = len(self._deferred) >= _MOST_DEFERRED_STEPS
        return self.ask() if is_full or self._deferred_bytes > _MOST_DEFERRED_BYTES else None

    def flush(self) -> PendingReply | None:
        """Sends the deferred steps, if there are any."""
        has_steps = any(isinstance(x, Request) for x in self._deferred.copy())
        return self.ask() if has_steps and self.is_open else None

    def ask(self, *steps: Request) -> PendingReply:
        reply: Future[Message] = Future()
        with self._lock:
            self.require_open()
            waiting = [_as_step(self._deferred.popleft()) for _ in range(len(self._deferred))]
            self._deferred_bytes = 0
            self._batches.put(([*waiting, *steps], reply, current_meter.get()))
        return PendingReply(self, reply)

    def check_alive(self) -> None:
        """Pings a silent site, as silence may only mean a long computation."""
        options = self._flight.FlightCallOptions(headers=self._headers, timeout=self._timeout)
        try:
            list(self._client.do_action("ping", options))
        except self._flight.FlightTimedOutError:
            self.close(f"has not answered for {self._timeout:g} s")
        except Exception as error:
            self.close(self._cause(error))
        self.require_open()

    def close(self, cause: str) -> None:
        with self._lock:
            self._failure = self._failure or cause
        if self._reader is not None:
            self._reader.cancel()

    def _serve(self) -> None:
        spoke_at = time.monotonic()
        while self._failure is None or not self._batches.empty():
            try:
                steps, reply, meter = self._batches.get(timeout=self._pause)
            except Empty:
                self._when_idle(time.monotonic() - spoke_at)
                continue
            try:
                reply.set_result(self._exchange(steps, meter))
            except SiteError as error:
                reply.set_exception(error)
            except Exception as error:
                self.close(self._cause(error))
                reply.set_exception(self._error(self._failure))
            del steps, reply
            spoke_at = time.monotonic()
        with suppress(Exception):
            self._writer.close()

    @property
    def _pause(self) -> float:
        return min(_SECONDS_BETWEEN_LOOKS, self._idle_seconds / _SIGNS_IN_A_TIMEOUT)

    def _when_idle(self, seconds: float) -> None:
        """Frees what is no longer needed, and keeps the site from dropping the rest."""
        with _pool_lock, self._lock:
            if not self._live and seconds > _SECONDS_BEFORE_HANGING_UP:
                self._failure = "is no longer connected"
                return
            drops = []
            while self._deferred and isinstance(self._deferred[0], int):
                drops.append(_as_step(self._deferred.popleft()))
            if drops or seconds > self._idle_seconds / _SIGNS_IN_A_TIMEOUT:
                self._batches.put((drops, Future(), None))

    def _exchange(self, steps: Sequence[Request], meter: Meter | None) -> Message:
        self.require_open()
        if self._writer is None:
            options = self._flight.FlightCallOptions(headers=self._headers)
            descriptor = self._flight.FlightDescriptor.for_command(b"foretell")
            self._writer, self._reader = self._client.do_exchange(descriptor, options)
        body, sent = [array for step in steps for array in step.body], 0
        for buffer in wire.buffers_of({"steps": [step.json for step in steps]}, body):
            self._writer.write_metadata(buffer)
            sent += len(buffer)
        reply = Message(self._next_buffer(), self._next_buffer, math.inf)
        if meter is not None:
            meter.add(self.site, sent, reply.size)
        self._idle_seconds = float(reply.header.get("idle_seconds", self._idle_seconds))
        if "error" in reply.header:
            span = steps[reply.header["step"]].span
            error = self._error(f"refused: {_printable(str(reply.header['error']))}")
            error.location = span and span.location()
            raise error
        return reply

    def _next_buffer(self) -> Any:
        return self._reader.read_chunk().app_metadata

    def _error(self, cause: str | None) -> SiteError:
        return (LostError if cause == _WENT_DOWN else SiteError)(f"the site {self.site} {cause}")

    def _cause(self, error: Exception) -> str:
        if isinstance(error, self._flight.FlightUnauthenticatedError):
            return "refused the token" if self._headers else "needs a token: --site-token-file"
        if isinstance(error, MalformedError):
            return f"sent an answer that is not valid: {error}"
        if isinstance(error, self._flight.FlightServerError):
            told = re.split(r"\. Detail:|\. gRPC client debug", str(error))[0]
            return f"ended the connection: {_printable(told.split('with message: ')[-1])}"
        if self._idle_seconds < math.inf:
            return _WENT_DOWN
        if re.search("ssl|tls|handshake|certificate|peer name", str(error), re.IGNORECASE):
            return "and this client do not accept each other's TLS settings or certificates"
        if "Connection refused" in str(error):
            return "cannot be reached: nothing listens there"
        return "cannot be reached: it is down, or does not accept this client's TLS settings"


_pool: dict[tuple[str, Access], Link] = {}
"""One link for each site and settings: matrices can be combined only if they share a link."""
_pool_lock = new_lock()


def piece_at(site: str, access: Access) -> Piece:
    with _pool_lock:
        link = _pool.get((site, access))
        if link is None or not link.is_open:
            link = _pool[site, access] = Link(site, access)
        return Piece(link)


def replies(asked: Sequence[PendingReply]) -> list[Message]:
    """Waits for all replies, but raises the first error as soon as there is one."""
    while True:
        done, waiting = wait([x.reply for x in asked], _SECONDS_BETWEEN_LOOKS, FIRST_EXCEPTION)
        if not waiting or any(x.exception() for x in done):
            return [x.reply.result() for x in asked if x.reply in done]
        for link in {x.link: None for x in asked if x.reply in waiting}:
            link.check_alive()


def _as_step(deferred: Request | int) -> Request:
    return Request({"drop": deferred}, []) if isinstance(deferred, int) else deferred


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text[:1000])


@atexit.register
def _hang_up() -> None:
    for link in list(_pool.values()):
        if link.is_open:
            link.close("is no longer connected")
