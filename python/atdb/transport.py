"""HTTP to the daemon, over connections that are kept open. Safe in threads and across a fork."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import os
import socket
import ssl
import urllib.request
import weakref
from collections.abc import Iterator
from typing import IO, Any
from urllib.parse import SplitResult, unquote, urlsplit

from . import errors
from .endpoint import Endpoint

CONNECT_TIMEOUT_S = 10.0
MAX_IDLE = 16
MAX_REPLY_BYTES = 64 << 20
CHUNK_BYTES = 1 << 20

Body = bytes | IO[bytes] | None
Connection = http.client.HTTPConnection


class _UnixConnection(Connection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


def _proxy_for(endpoint: Endpoint) -> SplitResult | None:
    if endpoint.is_local or urllib.request.proxy_bypass(endpoint.host):
        return None
    url = urllib.request.getproxies().get(endpoint.scheme)
    return urlsplit(url if "://" in url else f"http://{url}") if url else None


def _proxy_headers(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    secret = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return {"Proxy-Authorization": "Basic " + base64.b64encode(secret).decode()}


def _default_tls() -> ssl.SSLContext:
    ca_file = os.environ.get("ATDB_CA_FILE") or None
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise errors.UnavailableError(f"the CA file {ca_file}: {error}") from error


def _close_all(idle: list[tuple[int, Connection]]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            idle.pop()[1].close()


class Transport:
    def __init__(self, endpoint: Endpoint, token: str, tls: ssl.SSLContext | None) -> None:
        if not all(" " < character <= "~" for character in token):
            raise errors.InvalidError(
                "the token has a space, or a character that is not printable ASCII"
            )
        self.endpoint = endpoint
        self._tls = tls
        self._proxy = _proxy_for(endpoint)
        self._prefix = endpoint.prefix
        self._headers = {"Accept": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        if self._proxy and endpoint.scheme == "http":
            self._prefix = endpoint.name
            self._headers.update(_proxy_headers(self._proxy))
        # Each with the process that opened it. There is no lock, which a fork could leave held.
        self._idle: list[tuple[int, Connection]] = []
        weakref.finalize(self, _close_all, self._idle)

    def close(self) -> None:
        _close_all(self._idle)

    def _new_connection(self) -> Connection:
        endpoint, proxy = self.endpoint, self._proxy
        if endpoint.socket:
            return _UnixConnection(endpoint.socket)
        host, port = (
            (proxy.hostname or "", proxy.port or 80) if proxy else (endpoint.host, endpoint.port)
        )
        if endpoint.scheme == "http":
            return Connection(host, port)
        self._tls = self._tls or _default_tls()
        connection = http.client.HTTPSConnection(host, port, context=self._tls)
        if proxy:
            connection.set_tunnel(endpoint.host, endpoint.port, _proxy_headers(proxy))
        return connection

    def _connect(self, timeout_s: float | None) -> Connection:
        connection = self._new_connection()
        connection.timeout = min(timeout_s or CONNECT_TIMEOUT_S, CONNECT_TIMEOUT_S)
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            if isinstance(error, (TimeoutError, ssl.SSLError)):
                raise
            raise errors.UnavailableError(
                f"no daemon answers at {self.endpoint.name} ({error.strerror or error})"
            ) from error
        return connection

    def _take_idle(self) -> Connection | None:
        with contextlib.suppress(IndexError):
            while True:
                owner, connection = self._idle.pop()
                if owner == os.getpid():
                    return connection
                connection.close()
        return None

    def _send(
        self, connection: Connection, path: str, body: Body, timeout_s: float | None
    ) -> http.client.HTTPResponse:
        headers = dict(self._headers)
        if isinstance(body, bytes):
            headers["Content-Type"] = "application/json"
        elif body:
            headers["Content-Type"] = "application/octet-stream"
            headers["Content-Length"] = str(os.fstat(body.fileno()).st_size)
            body.seek(0)
        try:
            connection.sock.settimeout(timeout_s)
            # A daemon that refuses a body says why, and hangs up without reading it.
            with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                connection.request(
                    "GET" if body is None else "POST", self._prefix + path, body, headers
                )
            return connection.getresponse()
        except BaseException:
            connection.close()
            raise

    def _begin(
        self, path: str, body: Body, timeout_s: float | None
    ) -> tuple[Connection, http.client.HTTPResponse]:
        """The daemon may have closed an idle connection. Every request is safe to repeat."""
        if connection := self._take_idle():
            with contextlib.suppress(ConnectionError, ssl.SSLError):
                return connection, self._send(connection, path, body, timeout_s)
        connection = self._connect(timeout_s)
        return connection, self._send(connection, path, body, timeout_s)

    def _decode(self, reply: http.client.HTTPResponse) -> dict[str, Any]:
        name = self.endpoint.name
        if reply.headers.get_content_type() != "application/json":
            raise errors.UnavailableError(
                f"{name} answered with HTTP status {reply.status}, and not as autotuned does"
            )
        content = reply.read(MAX_REPLY_BYTES + 1)
        if len(content) > MAX_REPLY_BYTES:
            raise errors.DamagedError(f"{name} sent a reply of more than {MAX_REPLY_BYTES} bytes")
        if reply.length:
            raise http.client.IncompleteRead(content, reply.length)
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(decoded := json.loads(content), dict):
                return decoded
        raise errors.DamagedError(f"the reply from {name} is not a JSON object")

    @contextlib.contextmanager
    def _exchange(
        self, path: str, body: Body, timeout_s: float | None
    ) -> Iterator[http.client.HTTPResponse]:
        name = self.endpoint.name
        try:
            connection, reply = self._begin(path, body, timeout_s)
            with contextlib.ExitStack() as unless_kept, reply:
                unless_kept.callback(connection.close)
                if reply.status // 100 != 2:
                    refusal = self._decode(reply)
                    raise errors.from_reply(
                        str(refusal.get("code", "unavailable")),
                        str(
                            refusal.get(
                                "message", f"{name} answered with HTTP status {reply.status}"
                            )
                        ),
                    )
                yield reply
                if connection.sock and reply.isclosed() and len(self._idle) < MAX_IDLE:
                    unless_kept.pop_all()
                    self._idle.append((os.getpid(), connection))
        except errors.TimedOutError:
            raise  # the daemon's own, which is a TimeoutError too
        except TimeoutError as error:
            raise errors.TimedOutError(f"the daemon at {name} did not answer in time") from error
        except (OSError, http.client.HTTPException) as error:
            raise errors.UnavailableError(f"talking to the daemon at {name}: {error}") from error

    def call(self, path: str, body: Body, timeout_s: float | None) -> dict[str, Any]:
        """POSTs the body, or GETs if there is none. `timeout_s` bounds each wait for the daemon."""
        with self._exchange(path, body, timeout_s) as reply:
            return self._decode(reply)

    def download(self, path: str) -> Iterator[bytes]:
        with self._exchange(path, None, None) as reply:
            while chunk := reply.read(CHUNK_BYTES):
                yield chunk
