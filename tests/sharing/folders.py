"""Jobs and commands that use a shared folder, each as on another host."""

import json
from pathlib import Path

from compiling import evaluate
from containers import ATDB, JOB

from support import PATIENCE_S, run

STEPS = ["linear repeat=5", "conv repeat=3", "attention"]
GEMM, FAULT = "gemm m=16 n=8 k=200", {"STANDIN_PICK_DROPS_AT": 200}
AUDIT = ("audit", "--m", 16, "--n", 8, "--k", 200, "--dtype", "bf16")


def atdb(host, shared, *words, **more):
    return host.call(ATDB, *words, ATDB_SHARED_DIR=shared, **more)


def listed(host, shared, *flags, **env):
    ran = atdb(host, shared, "list", "--json", *flags, **env)
    return [json.loads(line) for line in ran.out.splitlines()]


def compiles(host, shared, expression, *flags, **env):
    return evaluate(host, None, expression, *flags, ATDB_SHARED_DIR=shared, **env)


def outcome(host, shared, name, *flags, **env):
    return compiles(host, shared, f"compile_once({name!r})", *flags, **env).result


def totals(host, shared, *flags, **env):
    summary = host.steps(STEPS, "--json", *flags, ATDB_SHARED_DIR=shared, **env).summary
    return summary["hits"], summary["misses"], summary["plans_restored"]


def lasting_host(host):
    return {"ATDB_PRIVATE_DIR": host.new_folder() / "private"}


def export(host, shared, *flags, **env):
    path = host.new_folder() / "out.atdb"
    atdb(host, shared, "export", path, *flags, **env)
    return path


def kinds_in(host, path):
    own = lasting_host(host)
    host.call(ATDB, "import", "--trust-plans", path, **own)
    lines = host.call(ATDB, "list", "--json", **own).out.splitlines()
    return sorted(json.loads(line)["kind"] for line in lines)


def find(host, *flags, **env):
    assert "verified kernel" in host.call(ATDB, *flags, *AUDIT, status=1, **FAULT, **env).err


def is_right(host, **env):
    process = host.start(ATDB, "run", "--", JOB, GEMM, **FAULT, **env)
    process.communicate(timeout=PATIENCE_S)
    return process.returncode == 0


def preloading(host, source):
    """The environment that preloads one of this folder's C files."""
    library = host.folder / f"{source}.so"
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, Path(__file__).with_name(source))
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0"}
