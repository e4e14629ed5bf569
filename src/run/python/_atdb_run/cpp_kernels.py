"""The C++ kernels that Inductor generates, as built libraries.

A cached graph holds only their source. A GPU job has some too, for scalars that it keeps on the
host. Before the first, PyTorch tries out the compiler and precompiles its headers, which takes far
longer than the kernel itself. A restored library spares all of that.
"""

from __future__ import annotations

import functools
import importlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from . import inductor
from .helper import Cache, Sort, name_for

CACHE = Cache("inductor_cpp", "torch")


def codecache() -> Any:
    return importlib.import_module("torch._inductor.codecache")


@functools.cache
def predefined_macros(compiler: str) -> bytes:
    """They tell the compiler's version, and each instruction set that it may use on this host."""
    command = (compiler, "-march=native", "-dM", "-E", "-x", "c++", os.devnull)
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout


def name_of(argtypes: Sequence[str], source: str) -> str:
    """PyTorch's own command line also names a vector width, which it finds by those slow trials.
    What decides their outcome is here instead."""
    builder = importlib.import_module("torch._inductor.cpp_builder")
    flags = codecache().CppPythonBindingsCodeCache.cpp_compile_command_flags
    options = builder.CppTorchDeviceOptions(device_type="cpu", **flags)
    settings = inductor.inductor_config().cpp
    return name_for(
        "kernel.so",
        list(argtypes),
        source,
        builder.CppBuilder(name="kernel", sources="kernel", BuildOption=options).get_command_line(),
        predefined_macros(options.get_compiler()),
        (settings.simdlen, settings.vec_isa_ok, os.environ.get("ATEN_CPU_CAPABILITY")),
        (codecache().torch_key(), sys.modules["torch"].version.git_version),
        (sys.version, os.confstr("CS_GNU_LIBC_VERSION")),
    )


def may_share() -> bool:
    """A job's own flags can name headers and libraries, whose content is in no key. And a job that
    is packing PyTorch's precompiled bundle needs each kernel to pass through PyTorch."""
    settings = inductor.inductor_config().cpp
    has_own_flags = any(getattr(settings, name, None) for name in ("extra_cflags", "extra_ldflags"))
    bundle = sys.modules.get("torch.compiler._runtime_cache")
    is_packing = bundle and bundle.capturing()
    is_wanted = CACHE.is_on and inductor.may_step_in() and inductor.caches_graphs()
    return is_wanted and not has_own_flags and not is_packing


def restore(name: str) -> Any:
    """The kernel's function, or None. Ranks do not wait for each other here: a process begins all
    of a graph's kernels before it has finished one, so each could hold what another lacks."""
    answer = CACHE.get(name, Sort.KERNEL)
    if answer.lease:
        answer.lease.close()
    if not answer.content:
        return None
    key, _, path = codecache().get_path(codecache().code_hash(name), "so")
    codecache().write_atomic(path, bytes(answer.content), make_dirs=True)
    return codecache().CppPythonBindingsCodeCache._load_library(path, key).kernel


def share(name: str, kernel: Any, asked_at: float) -> Any:
    """Only a new library: one that PyTorch's folder had may be for another host's processor. It
    claims no time, since building it counts in its graph's."""
    with CACHE.guarded(OSError):
        library = Path(kernel.__self__.__file__)
        if library.stat().st_mtime >= asked_at:
            CACHE.put(name, Sort.KERNEL, library.read_bytes())
    return kernel


def share_when_built(name: str, built: Any, asked_at: float) -> None:
    """With several threads to compile on, PyTorch gives a future."""
    if isinstance(built, codecache().LambdaFuture):
        await_kernel: Callable[[], Any] = built.result_fn
        built.result_fn = lambda: share(name, await_kernel(), asked_at)
    else:
        share(name, built, asked_at)


def use_for_kernels(module: Any) -> None:
    stock = module.AsyncCompile.cpp_pybinding

    @functools.wraps(stock)
    def build_or_restore(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = None
        # Without a compiler, or where a library will not load, stock has the last word.
        with CACHE.guarded(RuntimeError, subprocess.SubprocessError, OSError, ImportError):
            if may_share():
                name = name_of(*args, **kwargs)
                if kernel := restore(name):
                    return kernel
        asked_at = time.time()
        built = stock(self, *args, **kwargs)
        if name:
            with CACHE.guarded():
                share_when_built(name, built, asked_at)
        return built

    module.AsyncCompile.cpp_pybinding = build_or_restore
