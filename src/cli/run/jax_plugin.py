"""Has XLA load its autotuning results from the daemon, and dump them for it.

`atdb run` puts this on PYTHONPATH as jax_plugins.atdb, and JAX calls initialize() just before it
starts its backends. Only here, in the process itself, is it known which jaxlib and cuBLAS it has
and what its script has made of XLA_FLAGS. Whatever goes wrong, the job runs as it would have.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import hashlib
import importlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile

LOAD = "--xla_gpu_load_autotune_results_from"
DUMP = "--xla_gpu_dump_autotune_results_to"
OURS = re.compile(rf"\s*(?:{LOAD}|{DUMP})=\S*/atdb-run-[^/\s]*-jax-[^/\s]*/\S+")
WAIT_S = 10
DUMP_ROOM_BYTES = 64 << 20
# The last two would stand in for flags of the commands that we run.
UNWANTED = ("LD_PRELOAD", "ATDB_EXPORT_", "ATDB_IMPORT_")


class Run:
    """What src/cli/run/jax.c says about this run."""

    def __init__(self, text: str) -> None:
        settings = json.loads(text)
        self.command: list[str] = settings["command"]
        self.folders: str = settings["folders"]
        self.quiet: bool = settings["quiet"]

    def atdb(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.command, "--json", *arguments],
            env={
                name: value for name, value in os.environ.items() if not name.startswith(UNWANTED)
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=WAIT_S,
            check=False,
        )

    def say(self, text: str) -> None:
        if not self.quiet:
            with contextlib.suppress(OSError, ValueError):
                print(f"atdb: JAX: {text}", file=sys.stderr)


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


def fetch(run: Run, path: str, scope: str) -> int:
    """How many entries are now at `path`, which `atdb export` makes whole or not at all."""
    done = run.atdb("export", path, "--format", "xla", "--kind", "foreign", "--scope", scope)
    return int(json.loads(done.stdout)["records"]) if done.returncode == 0 else 0


def deliver(run: Run, path: str, scope: str, loaded: int, pid: int) -> None:
    """If this is never called, or fails, the run's helper finds the dump and tries."""
    if os.getpid() != pid or not os.path.exists(path) or not os.path.getsize(path):
        return
    try:
        done = run.atdb("import", path, "--format", "xla", "--scope", scope)
        if done.returncode != 0:
            raise OSError(done.stderr.strip().removeprefix("atdb: "))
        os.unlink(path)
        run.say(f"{loaded} autotuning results loaded, {json.loads(done.stdout)['added']} saved.")
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        run.say(f"its autotuning results were not saved: {error}")


def steer(run: Run) -> None:
    given = OURS.sub("", os.environ.get("XLA_FLAGS", ""))  # a parent's paths are not for us
    if "XLA_FLAGS" in os.environ:
        os.environ["XLA_FLAGS"] = given
    flags = given.split()
    names = {flag.split("=")[0] for flag in flags}
    config = importlib.import_module("jax").config
    if not re.search("^$|cuda|gpu", config.jax_platforms or ""):
        return
    if LOAD in names or (flags and not flags[0].startswith("--")):  # or a file of flags
        return
    if config.jax_compilation_cache_dir:  # its key covers our paths, so it would never hit
        run.say("its own compilation cache is on, so it is left alone.")
        return
    cublas = cublas_version()
    if not cublas:
        return

    scope = scope_of(cublas, flags)
    parent, prefix = os.path.split(run.folders)
    folder = tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}-", dir=parent)
    load, dump = os.path.join(folder, "load.pb"), os.path.join(folder, f"{scope}.pb")
    loaded = 0
    with contextlib.suppress(subprocess.TimeoutExpired):
        loaded = fetch(run, load, scope)
    added = [f"{LOAD}={load}"] if loaded else []
    if DUMP not in names and shutil.disk_usage(folder).free < DUMP_ROOM_BYTES:
        run.say(f"{parent} is nearly full, so no autotuning results will be saved.")
    elif DUMP not in names:  # XLA fails a compilation whose dump it cannot write
        added.append(f"{DUMP}={dump}")
        atexit.register(deliver, run, dump, scope, loaded, os.getpid())
    os.environ["XLA_FLAGS"] = " ".join(filter(None, [given, *added]))


def initialize() -> None:
    if "ATDB_JAX" not in os.environ:
        return
    run = Run(os.environ["ATDB_JAX"])
    try:
        steer(run)
    except Exception as error:  # no fault of ours may stop a job
        run.say(f"it runs without saved autotuning results: {error}")
