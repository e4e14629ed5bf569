"""Has XLA load its autotuning results from the daemon, and dump them for it.

`atdb run` puts this on Python's path as jax_plugins.atdb, and JAX calls initialize() just before it
starts its backends. Only here, in the process itself, is it known which jaxlib and cuBLAS it has.

XLA's two options are set for each compilation, and not in XLA_FLAGS. JAX has by then worked out
the key of its persistent cache, which so stays the same, and a compilation that fails with them
can be tried again without.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

from _atdb_run.signals import is_from_signal_handler

LOAD = "xla_gpu_load_autotune_results_from"
DUMP = "xla_gpu_dump_autotune_results_to"
LIBRARY_VARIABLE = "ATDB_RUN_LIBRARY"


def say(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        if sys.stderr:
            print(f"atdb: JAX: {text}", file=sys.stderr)


class Helper:
    """The run's helper, by way of src/preload/xla.c."""

    def __init__(self, scope: str) -> None:
        self.library = ctypes.CDLL(os.environ[LIBRARY_VARIABLE])
        self.library.atdb_preload_load_xla.restype = ctypes.c_size_t
        self.scope = scope.encode()

    def load(self) -> bytes:
        results = ctypes.c_void_p()
        size = self.library.atdb_preload_load_xla(self.scope, ctypes.byref(results))
        loaded = ctypes.string_at(results, size)
        ctypes.CDLL(None).free(results)
        return loaded

    def save(self, results: bytes) -> None:
        self.library.atdb_preload_save_xla(self.scope, results, ctypes.c_size_t(len(results)))


@contextlib.contextmanager
def file_option(debug_options: Any, name: str, content: bytes) -> Iterator[IO[bytes]]:
    """Points an option at a file in memory, which no full disk or cleaner of /tmp can touch."""
    with open(os.memfd_create("atdb-xla"), "rb") as lowest:  # which may be a closed stream's number
        number = fcntl.fcntl(lowest, fcntl.F_DUPFD_CLOEXEC, 10)
    with open(number, "w+b") as file:
        file.write(content)
        file.flush()
        setattr(debug_options, name, f"/proc/self/fd/{number}")
        try:
            yield file
        finally:
            setattr(debug_options, name, "")


class Compiler:
    """Takes the place of JAX's function that compiles a module."""

    def __init__(self, stock: Callable[..., Any], helper: Helper, dumps: bool) -> None:
        functools.update_wrapper(self, stock)
        self.stock, self.helper, self.dumps = stock, helper, dumps
        self.loaded = self.saved = helper.load()
        self.works = True

    def steered(self, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        options = next(each for each in given if hasattr(each, "executable_build_options"))
        debug_options = options.executable_build_options.debug_options
        with contextlib.ExitStack() as files:
            dump = None
            if self.loaded and not getattr(debug_options, LOAD):
                files.enter_context(file_option(debug_options, LOAD, self.loaded))
            if self.dumps and not getattr(debug_options, DUMP):
                dump = files.enter_context(file_option(debug_options, DUMP, b""))
            executable = self.stock(*args, **kwargs)
            results = dump.read() if dump else b""
        if results and results != self.saved:
            self.helper.save(results)
            self.saved = results
        return executable

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.works:
            return self.stock(*args, **kwargs)
        try:
            return self.steered(*args, **kwargs)
        except Exception as error:  # no fault of ours may stop a job
            if is_from_signal_handler(error):
                raise
            reason = str(error).partition("\n")[0] or type(error).__name__
        executable = self.stock(*args, **kwargs)  # which raises, if the fault is the job's own
        self.works = False
        say(f"from here on it runs without saved autotuning results: {reason}")
        return executable


def cublas_version() -> int | None:
    """Of the library that JAX is about to use: one already loaded, else a wheel's, else the
    system's. None if JAX has no CUDA plugin."""
    for major, wheel in ((13, "cu13"), (12, "cublas")):
        if not importlib.util.find_spec(f"jax_plugins.xla_cuda{major}"):
            continue
        soname = f"libcublasLt.so.{major}"
        places = [(soname, os.RTLD_NOLOAD)]
        with contextlib.suppress(ImportError):
            folder = importlib.import_module(f"nvidia.{wheel}").__path__[0]
            places.append((os.path.join(folder, "lib", soname), ctypes.DEFAULT_MODE))
        for path, mode in [*places, (soname, ctypes.DEFAULT_MODE)]:
            with contextlib.suppress(OSError):
                return int(ctypes.CDLL(path, mode).cublasLtGetVersion())
    return None


def scope_of(cublas: int, flags: list[str]) -> str:
    """XLA's key has none of these. A flag such as deterministic_ops changes what may be picked."""
    jaxlib = importlib.import_module("jaxlib.version").__version__
    steering = sorted(f for f in flags if f.startswith("--xla_gpu_") and "_dump_" not in f)
    digest = hashlib.sha256(" ".join(steering).encode()).hexdigest()[:16] if steering else "default"
    version = f"{cublas // 10000}.{cublas // 100 % 100}.{cublas % 100}"
    return f"jaxlib={jaxlib},cublas={version},flags={digest}"


def steer() -> None:
    flags = os.environ.get("XLA_FLAGS", "").split()
    names = {flag.split("=")[0].removeprefix("--") for flag in flags}
    if not re.search("^$|cuda|gpu", importlib.import_module("jax").config.jax_platforms or ""):
        return
    if LOAD in names or (flags and not flags[0].startswith("--")):  # or a file of flags
        return
    cublas = cublas_version()
    if cublas:
        jax_compiler: Any = importlib.import_module("jax._src.compiler")
        jax_compiler.backend_compile_and_load = Compiler(
            jax_compiler.backend_compile_and_load,
            Helper(scope_of(cublas, flags)),
            DUMP not in names,
        )


def initialize() -> None:
    try:
        if "ATDB_RUN_JAX" in os.environ:
            steer()
    except Exception as error:  # no fault of ours may stop a job
        if is_from_signal_handler(error):
            raise
        say(f"it runs without saved autotuning results: {error}")
