"""Triton's kernels and launchers, through a cache manager.

Triton's own folder stays in front, and holds what it would have held without us.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import json
import os
import struct
import threading
import time
import weakref
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import frame_stack
from .helper import Answer, Cache, Sort, name_for

CACHE = Cache("triton", "triton")

# Of a 64-bit ELF file: its magic, and the places and sizes of its two tables.
ELF_HEADER = struct.Struct("<4s28xQQ6xHHHH")


class Leases(threading.local):
    """The managers of this thread's compilations that other ranks may be waiting for."""

    def __init__(self) -> None:
        self.holders: weakref.WeakSet[Any] = weakref.WeakSet()


LEASES = Leases()


class Autotuning(threading.local):
    """Kernels that are compiled during autotuning count in its time, and so claim none themselves."""

    is_under_way = False

    @contextlib.contextmanager
    def under_way(self) -> Iterator[None]:
        before, self.is_under_way = self.is_under_way, True
        try:
            yield
        finally:
            self.is_under_way = before


AUTOTUNING = Autotuning()


def knobs() -> Any:
    return importlib.import_module("triton.knobs")


def pack(paths: Mapping[str, str]) -> bytes:
    """A kernel's files travel as one, since Triton fails on a group that lacks some."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, path in paths.items():
            archive.writestr(zipfile.ZipInfo(name), Path(path).read_bytes())
    return packed.getvalue()


def unpack(packed: bytearray) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        return {os.path.basename(name): archive.read(name) for name in archive.namelist()}


def is_whole_binary(path: str) -> bool:
    """A crash or a full disk leaves one empty or cut short, and Triton does not notice."""
    content = Path(path).read_bytes()
    if len(content) < ELF_HEADER.size:
        return False
    magic, segments_at, sections_at, *sizes = ELF_HEADER.unpack_from(content)
    end = max(segments_at + sizes[0] * sizes[1], sections_at + sizes[2] * sizes[3])
    return bool(magic == b"\x7fELF" and end <= len(content))


def is_fit_to_share(filename: str, paths: Mapping[str, str]) -> bool:
    """A cleaner may have taken a kernel's binary. An overridden kernel's source is in no key."""
    binaries = [path for name, path in paths.items() if name.endswith((".so", ".cubin"))]
    if not binaries or not all(map(is_whole_binary, binaries)):
        return False
    return filename.endswith(".so") or not json.loads(Path(paths[filename]).read_bytes()).get(
        "ir_override"
    )


def manager_for(local: Any) -> Any:
    class Manager(local):  # type: ignore[misc]
        def __new__(cls, *args: Any, **kwargs: Any) -> Any:
            if os.environ.get("TRITON_CACHE_MANAGER"):  # the job has set its own since
                with contextlib.suppress(AttributeError):
                    del knobs().cache.manager_class
                return knobs().cache.manager_class(*args, **kwargs)
            return super().__new__(cls)

        def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
            super().__init__(key, override=override, dump=dump)
            self.is_shared = False
            self.miss, self.missed_at = Answer(), time.monotonic()
            with CACHE.guarded():
                options = knobs().compilation
                self.is_shared = not (
                    override or dump or options.override or options.always_compile
                )

        def __del__(self) -> None:
            self.release()

        def release(self) -> None:
            if lease := getattr(self, "miss", Answer()).lease:
                lease.close()

        def name_of(self, filename: str) -> str:
            if filename.endswith(".so"):  # a launcher, which the host's compiler built
                return name_for(filename, self.key, os.confstr("CS_GNU_LIBC_VERSION"))
            return name_for(filename, self.key, knobs().compilation.store_binary_only)

        def restore(self, filename: str, paths: Mapping[str, str] | None) -> dict[str, str] | None:
            """Given the files that Triton's folder has, offers those instead."""
            with CACHE.guarded(OSError, zipfile.BadZipFile):
                if paths:
                    if CACHE.lacks(self.name_of(filename), Sort.KERNEL):
                        self.share(filename, paths, 0)
                    return None
                self.miss = CACHE.get(self.name_of(filename), Sort.KERNEL)
                self.missed_at = time.monotonic()
                if self.miss.lease:
                    LEASES.holders.add(self)
                if self.miss.content:
                    files = unpack(self.miss.content)
                    return {name: local.put(self, data, name) for name, data in files.items()}
            return None

        def share(self, filename: str, paths: Mapping[str, str], build_s: float) -> None:
            with CACHE.guarded(OSError, KeyError, ValueError):
                if is_fit_to_share(filename, paths):
                    own_s = 0 if AUTOTUNING.is_under_way else build_s
                    CACHE.put(self.name_of(filename), Sort.KERNEL, pack(paths), own_s)
            self.release()

        def get_group(self, filename: str) -> Any:
            group = super().get_group(filename)
            if self.is_shared and (restored := self.restore(filename, group)):
                super().put_group(filename, restored)
                return restored
            return group

        def put_group(self, filename: str, group: Mapping[str, str]) -> Any:
            path = super().put_group(filename, group)
            if self.is_shared:
                self.share(filename, group, time.monotonic() - self.missed_at)
            return path

        def get_file(self, filename: str) -> Any:
            path = super().get_file(filename)
            if self.is_shared and filename.endswith(".so"):
                restored = self.restore(filename, {filename: path} if path else None)
                return restored.get(filename) if restored else path
            return path

        def put(self, data: Any, filename: str, binary: bool = True) -> Any:
            path = super().put(data, filename, binary)
            if self.is_shared and filename.endswith(".so"):
                self.share(filename, {filename: path}, time.monotonic() - self.missed_at)
            return path

    return Manager


def use_for_kernels(module: Any) -> None:
    if not os.environ.get("TRITON_CACHE_MANAGER") and not knobs().cache.manager_class:
        knobs().cache.manager_class = manager_for(module.FileCacheManager)


def end_leases_with(module: Any, name: str) -> None:
    """A job that keeps a compiler's exception keeps its cache manager alive too."""
    stock = getattr(module, name)

    @functools.wraps(stock)
    def compile_and_release(*args: Any, **kwargs: Any) -> Any:
        try:
            return stock(*args, **kwargs)
        except BaseException:
            for manager in LEASES.holders:
                manager.release()
            raise

    setattr(module, name, compile_and_release)


def end_leases_with_kernel(module: Any) -> None:
    end_leases_with(module, "compile")
    frame_stack.reserve_room_below(module.compile)


def end_leases_with_launcher(module: Any) -> None:
    end_leases_with(module, "_build")
