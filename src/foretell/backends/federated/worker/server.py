"""The Flight server. Each client has one exchange, and its values last as long as that does."""

from __future__ import annotations

import hmac
import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count
from threading import Lock, Thread
from typing import Any, NamedTuple, TextIO

from pyarrow import flight

from foretell.backends.federated import wire
from foretell.backends.federated.wire import Json, MalformedError, Message
from foretell.backends.federated.worker.folder import Folder, UnreadableError
from foretell.backends.federated.worker.session import Answer, Session
from foretell.errors import ScriptError

MOST_CLIENTS = 64
_MOST_STEPS = 100_000
_LOOKS_IN_A_TIMEOUT = 4
_MOST_SECONDS_BETWEEN_LOOKS = 3600


class Limits(NamedTuple):
    client_bytes: float
    idle_seconds: float
    threads: int


class Tls(NamedTuple):
    """PEM text."""

    certificate: bytes
    key: bytes
    client_authority: bytes | None


class Log:
    """One JSON object on each line, so that no client's text can pass for another entry."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._lock = stream, Lock()

    def write(self, event: str, **details: object) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        with self._lock:
            print(json.dumps({"time": now, "event": event, **details}), file=self._stream)
            self._stream.flush()


class _TokenCheck(flight.ServerMiddlewareFactory):  # type: ignore[misc]
    def __init__(self, token: str, log: Log) -> None:
        self._expected, self._log = f"Bearer {token}".encode(), log

    def start_call(self, info: object, headers: dict[str, list[str]]) -> None:
        given = next(iter(headers.get("authorization", ())), "")
        if not hmac.compare_digest(given.encode(errors="replace"), self._expected):
            self._log.write("refused", reason="wrong token")
            raise flight.FlightUnauthenticatedError("wrong token")


class _Client:
    def __init__(self, number: int, session: Session) -> None:
        self.number, self.session = number, session
        self.heard_at = time.monotonic()
        self.working = Lock()


class Worker(flight.FlightServerBase):  # type: ignore[misc]
    def __init__(
        self,
        address: str,
        folder: Folder,
        limits: Limits,
        log: Log,
        tls: Tls | None,
        token: str | None,
    ) -> None:
        self._folder, self._limits, self._log = folder, limits, log
        self._clients: set[_Client] = set()
        self._numbers, self._lock = count(1), Lock()
        super().__init__(
            f"grpc+{'tls' if tls else 'tcp'}://{address}",
            tls_certificates=[(tls.certificate, tls.key)] if tls else None,
            verify_client=bool(tls and tls.client_authority),
            root_certificates=tls and tls.client_authority,
            middleware={"token": _TokenCheck(token, log)} if token else None,
        )
        Thread(target=self._expire_idle_clients, daemon=True).start()

    def do_action(self, context: Any, action: Any) -> Iterator[bytes]:
        """Answers the ping of a client that is waiting."""
        return iter(())

    def do_exchange(self, context: Any, descriptor: Any, reader: Any, writer: Any) -> None:
        client = self._admitted(context)
        cause = "disconnected"
        try:
            while True:
                self._serve(client, reader, writer)
        except EOFError:
            return
        except MalformedError as error:  # there is no telling where the next request starts
            cause = f"the request was refused: {error}"
        except Exception as error:  # Flight would send the traceback to the client
            cause = f"the exchange failed with {type(error).__name__}"
        finally:
            self._dismiss(client, cause)
        raise flight.FlightServerError(cause)

    def _admitted(self, context: Any) -> _Client:
        session = Session(self._folder, self._limits.client_bytes, self._limits.threads)
        with self._lock:
            if len(self._clients) >= MOST_CLIENTS:
                self._log.write("refused", peer=context.peer(), reason="too many clients")
                raise flight.FlightServerError(f"it already serves {MOST_CLIENTS} clients")
            self._clients.add(client := _Client(next(self._numbers), session))
        identity = context.peer_identity().decode(errors="replace")
        self._log.write("connected", client=client.number, peer=context.peer(), identity=identity)
        return client

    def _dismiss(self, client: _Client, cause: str) -> None:
        with self._lock:
            if client not in self._clients:
                return
            self._clients.remove(client)
        client.session.clear()
        self._log.write("closed", client=client.number, reason=cause)

    def _expire_idle_clients(self) -> None:
        """A frozen client keeps its connection open, and Flight does not notice."""
        timeout = self._limits.idle_seconds
        while True:
            time.sleep(min(timeout / _LOOKS_IN_A_TIMEOUT, _MOST_SECONDS_BETWEEN_LOOKS))
            with self._lock:
                clients = list(self._clients)
            for client in clients:
                if client.working.acquire(blocking=False):
                    if time.monotonic() - client.heard_at > timeout:
                        self._dismiss(client, "timed out")
                    client.working.release()

    def _serve(self, client: _Client, reader: Any, writer: Any) -> None:
        def next_buffer() -> Any:
            try:
                chunk = reader.read_chunk()
            except StopIteration:
                raise EOFError from None
            if client not in self._clients:
                seconds = self._limits.idle_seconds
                raise MalformedError(f"the client's values were dropped after {seconds:g} s idle")
            client.heard_at = time.monotonic()
            if chunk.data is not None or chunk.app_metadata is None:
                raise MalformedError("a request is made of plain buffers")
            return chunk.app_metadata

        request = Message(next_buffer(), next_buffer, client.session.room)
        with client.working:
            header, body = self._answer(client, request)
            client.heard_at = time.monotonic()
        for buffer in wire.buffers_of(header, body):
            writer.write_metadata(buffer)
            client.heard_at = time.monotonic()

    def _answer(self, client: _Client, request: Message) -> tuple[Json, wire.Body]:
        """Runs a request, and logs it before anything is sent. One that fails releases nothing."""
        answer, at = Answer(), 0
        steps = wire.listed(request.header.get("steps"), "the steps", _MOST_STEPS)
        entry: Json = {"client": client.number, "bytes_in": request.size, "steps": answer.done}
        try:
            for at in range(len(steps)):
                client.session.take(steps[at], request, answer)
        except Exception as error:
            client.session.take_drops(steps[at:])
            told, detail = _wording(error)
            self._log.write("refused", **entry, reason=detail)
            return {"error": told, "step": at}, []
        header: Json = {"values": answer.values}
        if any(x.startswith("open") for x in answer.done):
            header["idle_seconds"] = self._limits.idle_seconds
        if answer.done:
            size = wire.size_of(header, answer.body)
            self._log.write("request", **entry, released=answer.released, bytes_out=size)
        return header, answer.body


def _wording(error: Exception) -> tuple[str, str]:
    """An error's text for the client, and its text for the owner's log."""
    if isinstance(error, UnreadableError):
        return error.message, error.detail
    if isinstance(error, ScriptError):
        return error.message, error.message
    if isinstance(error, MalformedError):
        return f"the request is not valid: {error}", str(error)
    if isinstance(error, MemoryError):
        return "the site is out of memory", "out of memory"
    return "the request failed; the site's log says why", repr(error)
