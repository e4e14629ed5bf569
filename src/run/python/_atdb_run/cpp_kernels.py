"""The C++ kernels that Inductor generates, as built libraries, and its trials of the compiler.

A cached graph holds only their source. A GPU job has some too, for scalars that it keeps on the
host. Before the first, PyTorch tries which instruction sets the compiler can build for, and
precompiles its headers. Both take far longer than the kernel itself.
"""

from __future__ import annotations

import functools
import importlib
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from . import inductor
from .helper import Cache, Sort, name_for

CACHE = Cache("inductor_cpp", "torch")

# Without a compiler, or where a library will not load, PyTorch builds as it does without us.
LEFT_TO_STOCK = (RuntimeError, subprocess.SubprocessError, OSError, ImportError)


def codecache() -> Any:
    return importlib.import_module("torch._inductor.codecache")


@functools.cache
def describe_compiler(compiler: str) -> bytes:
    """Its version, its search paths, the flags that any wrapper adds, and this host's processor."""
    command = (*shlex.split(compiler), "-march=native", "-v", "-dM", "-E", "-x", "c++", os.devnull)
    ran = subprocess.run(  # in one folder for all jobs, since Clang names it
        command, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, check=True
    )
    return ran.stdout + ran.stderr


def describe_build(isa: Any) -> tuple[object, ...]:
    """All that decides what the compiler makes of a source, for that instruction set."""
    builder = importlib.import_module("torch._inductor.cpp_builder")
    flags = codecache().CppPythonBindingsCodeCache.cpp_compile_command_flags
    options = builder.CppTorchDeviceOptions(device_type="cpu", vec_isa=isa, **flags)
    return (
        builder.CppBuilder(name="kernel", sources="kernel", BuildOption=options).get_command_line(),
        describe_compiler(options.get_compiler()),
        (codecache().torch_key(), sys.modules["torch"].version.git_version),
        (sys.version, os.confstr("CS_GNU_LIBC_VERSION")),
    )


def name_of_library(argtypes: Sequence[str], source_code: str) -> str:
    """Picking the instruction set also gets permission from Linux to use AMX."""
    isa = importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
    return name_for("kernel.so", list(argtypes), source_code, describe_build(isa))


def may_share() -> bool:
    """A job's own flags can name headers and libraries, whose content is in no key. And a job that
    is packing PyTorch's precompiled bundle needs each kernel to pass through PyTorch."""
    settings = inductor.inductor_config().cpp
    has_own_flags = any(getattr(settings, name, None) for name in ("extra_cflags", "extra_ldflags"))
    bundle = sys.modules.get("torch.compiler._runtime_cache")
    is_packing = bundle and bundle.capturing()
    is_wanted = CACHE.is_on and inductor.may_step_in() and inductor.caches_graphs()
    return is_wanted and not has_own_flags and not is_packing


def fetch(name: str) -> bytearray | None:
    """Ranks do not wait for each other here: a process begins all of a graph's kernels before it
    has finished one, so each could hold what another lacks."""
    answer = CACHE.get(name, Sort.KERNEL)
    if answer.lease:
        answer.lease.close()
    return answer.content


def load(library: bytes) -> Any:
    """The kernel's function. A sound file is not replaced, since other hosts may have it mapped."""
    key, _, path = codecache().get_path(codecache().code_hash(library), "so")
    if not os.path.exists(path) or Path(path).read_bytes() != library:
        codecache().write_atomic(path, library, make_dirs=True)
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
        with CACHE.guarded(*LEFT_TO_STOCK):
            if may_share():
                name = name_of_library(*args, **kwargs)
                if library := fetch(name):
                    return load(bytes(library))
        asked_at = time.time()
        built = stock(self, *args, **kwargs)
        if name:
            with CACHE.guarded():
                share_when_built(name, built, asked_at)
        return built

    module.AsyncCompile.cpp_pybinding = build_or_restore


def use_for_trials(module: Any) -> None:
    """Only a pass is kept. A trial may fail by chance, as when memory runs out."""
    stock = module.VecISA.check_build

    @functools.wraps(stock)
    def check_build(isa: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = None
        with CACHE.guarded(*LEFT_TO_STOCK):
            if may_share():
                name = name_for("trial", args, kwargs, describe_build(isa))
                if fetch(name):
                    return True
        passed = stock(isa, *args, **kwargs)
        if name and passed:
            CACHE.put(name, Sort.KERNEL, b"passed")
        return passed

    module.VecISA.check_build = check_build
