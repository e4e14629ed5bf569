"""Artifacts to and from the run's helper; see src/ipc/protocol.h. Any failure is a miss."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import enum
import functools
import hashlib
import os
import socket
import struct
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from .signals import is_from_signal_handler

REPLY = struct.Struct("=QQ")
REPLY_S = 3.0

Verb = enum.IntEnum("Verb", "GET HAS PUT SAVE NOTE LOADED UNUSED", start=0)
Sort = enum.IntEnum("Sort", "KERNEL GRAPH TIMED", start=0)
Outcome = enum.IntEnum("Outcome", "PENDING ABSENT LEASED PRESENT", start=0)


class Answer(NamedTuple):
    present: bool = False
    content: bytearray | None = None
    lease: socket.socket | None = None  # other ranks wait for this kernel until it is closed


class Helper:
    is_lost = False  # it has been too slow once, so it is asked nothing more

    @functools.cached_property
    def connect(self) -> Any:
        function = ctypes.CDLL(os.environ["ATDB_RUN_LIBRARY"]).atdb_preload_ask_about_artifact
        text, small, large = ctypes.c_char_p, ctypes.c_uint32, ctypes.c_uint64
        function.argtypes = (small, text, text, small, large, large)
        return function

    def ask(
        self,
        verb: Verb,
        cache: str = "",
        name: str = "",
        sort: Sort = Sort.KERNEL,
        content: bytes = b"",
        build_s: float = 0,
    ) -> Answer:
        if self.is_lost:
            return Answer()
        try:
            request = (verb, cache.encode(), name.encode(errors="replace"), sort, len(content))
            descriptor = self.connect(*request, max(0, int(1000 * build_s)))
            if descriptor >= 0:
                return converse(socket.socket(fileno=descriptor), verb, content)
        except Exception as error:  # a job may even have replaced the socket module
            if is_from_signal_handler(error):
                raise
            if isinstance(error, ConnectionError | MemoryError):
                return Answer()
        self.is_lost = True
        return Answer()

    @functools.cache  # noqa: B019 (there is one, for life)
    def save_at_exit(self) -> None:
        """In a container, the helper may not outlive the job."""
        atexit.register(self.ask, Verb.SAVE)


def receive(connection: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        count = connection.recv_into(rest)
        if not count:
            raise ConnectionError
        rest = rest[count:]
    return data


def converse(connection: socket.socket, verb: Verb, content: bytes) -> Answer:
    with contextlib.ExitStack() as closing:
        closing.enter_context(connection)
        connection.settimeout(REPLY_S)
        rest = memoryview(content)
        while rest:
            rest = rest[connection.send(rest, socket.MSG_NOSIGNAL) :]
        outcome, size = Outcome.PENDING, 0
        while outcome == Outcome.PENDING:
            outcome, size = REPLY.unpack(receive(connection, REPLY.size))
        if outcome == Outcome.LEASED:
            closing.pop_all()
            return Answer(lease=connection)
        present = outcome == Outcome.PRESENT
        return Answer(present, receive(connection, size) if present and verb == Verb.GET else None)


HELPER = Helper()


def name_for(label: str, *facts: object) -> str:
    """An artifact's name: a label for people, and a digest of all that the content depends on."""
    digest = hashlib.sha256(repr((label, *facts)).encode()).hexdigest()
    return f"{label[:80]}/{digest}"


class Cache:
    """One framework's artifacts. After any fault in its adapter, the framework runs stock."""

    def __init__(self, name: str, package: str) -> None:
        self.name, self.package = name, package
        self.is_broken = False

    @property
    def is_on(self) -> bool:
        names = ("TORCHINDUCTOR_FORCE_DISABLE_CACHES", "TORCH_COMPILE_FORCE_DISABLE_CACHES")
        return not self.is_broken and all(os.environ.get(name) != "1" for name in names)

    @contextlib.contextmanager
    def guarded(self, *harmless: type[Exception]) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # no fault of ours may stop a job
            if is_from_signal_handler(error):
                raise
            if isinstance(error, harmless):
                return
            self.is_broken = True
            version = getattr(sys.modules.get(self.package), "__version__", "")
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            HELPER.ask(
                Verb.NOTE,
                name=f"{self.name} compiled as it does without atdb, which could not attach to "
                f"{self.package} {version} ({cause})",
            )

    def get(self, name: str, sort: Sort) -> Answer:
        return HELPER.ask(Verb.GET, self.name, name, sort) if self.is_on else Answer()

    def lacks(self, name: str, sort: Sort) -> bool:
        return self.is_on and not HELPER.ask(Verb.HAS, self.name, name, sort).present

    def note_unused(self, name: str, sort: Sort) -> None:
        """What `get` gave did not fit, so it has saved no time."""
        HELPER.ask(Verb.UNUSED, self.name, name, sort)

    def put(self, name: str, sort: Sort, content: bytes, build_s: float = 0) -> None:
        if self.is_on:
            HELPER.save_at_exit()
            HELPER.ask(Verb.PUT, self.name, name, sort, content, build_s)
