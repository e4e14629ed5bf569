"""What a run's processes get, and what becomes of them when something fails."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest
from compiling import evaluate
from containers import ATDB, listed

from support import suspend

TIMED = "compile_once('timing', sort=Sort.TIMED)"


def test_ranks_compile_a_kernel_once(host):
    ran = evaluate(host, host.daemon(), "ranks(6, lambda rank: compile_once('k', takes_s=1.5))")
    assert ran.result == ["compiled"] + ["restored"] * 5


def test_ranks_do_not_wait_for_one_that_has_died(host):
    work = """
def work(rank):
    time.sleep(0.5 * rank)
    if not rank:
        held = cache.get('k', Sort.KERNEL)
        time.sleep(1)
        os.kill(os.getpid(), 9)
    return compile_once('k')
"""
    began = time.monotonic()
    assert evaluate(host, host.daemon(), "ranks(2, work)", first=work).result == ["compiled"]
    assert time.monotonic() - began < 30  # half of the longest wait


def test_a_graph_that_one_rank_missed_is_missed_by_all(host):
    late = "ranks(3, lambda rank: time.sleep(1.2 * rank) or compile_once('g', sort=Sort.GRAPH))"
    daemon = host.daemon()
    assert evaluate(host, daemon, late).result == ["compiled"] * 3
    assert evaluate(host, daemon, late).result == ["restored"] * 3


def test_a_hit_outlasts_the_daemon(host):
    daemon = host.daemon()
    evaluate(host, daemon, "compile_once('k')")
    stopping = (
        f"[compile_once('k'), os.kill({daemon.process.pid}, 15), time.sleep(1), compile_once('k')]"
    )
    assert evaluate(host, daemon, stopping).result == ["restored", None, None, "restored"]


def test_timings_are_kept_for_their_device(host):
    daemon = host.daemon()
    assert evaluate(host, daemon, TIMED, first="use_gpu()").summary["artifacts_saved"] == 1
    assert listed(daemon)[0]["device"].startswith("Stand-in GPU")
    assert evaluate(host, daemon, TIMED, first="use_gpu()").result == "restored"
    assert evaluate(host, daemon, TIMED).result == "compiled"
    assert len(listed(daemon)) == 1


@pytest.mark.parametrize("switch", ["STANDIN_BUSY_WHILE", "STANDIN_NVML_FAILS_WHILE"])
def test_timing_on_a_busy_gpu_is_not_kept(host, switch):
    daemon = host.daemon()
    ran = evaluate(host, daemon, TIMED, "--text", first="use_gpu()", **{switch: host.folder})
    assert "1 artifact chosen by timing, since no GPU" in ran.err and not listed(daemon)


def test_absent_daemon_means_compiling(host):
    ran = evaluate(host, None, "compile_once('k')", "--text", "--server=unix:/no/such/socket")
    assert ran.result == "compiled" and "no daemon answers" in ran.err


def test_hung_daemon_costs_one_wait(host):
    daemon = host.daemon()
    suspend(daemon.process)
    try:
        ran = evaluate(host, daemon, "{compile_once(str(n)) for n in range(200)}.pop()")
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert ran.result == "compiled"  # within the test's patience, which 200 waits are not


def test_full_disk_means_compiling(host):
    daemon = host.daemon()
    evaluate(host, daemon, "compile_once('k')")
    ran = evaluate(host, daemon, "compile_once('k')", "--text", TMPDIR="/proc")
    assert ran.result == "compiled" and "some artifacts were lost" in ran.err


def test_jobs_own_sitecustomize_runs_and_stays_importable(host):
    (host.folder / "sitecustomize.py").write_text("import builtins; builtins.mark = VALUE = 7")
    code = "import sitecustomize, sys; print([mark, sitecustomize.VALUE, int('_atdb_run' in sys.modules)])"
    assert host.job(host.daemon(), code, PYTHONPATH=host.folder).result == [7, 7, 1]


def test_fault_in_the_jobs_sitecustomize_is_reported_as_python_does(host):
    (host.folder / "sitecustomize.py").write_text("import no_such_module")
    command = (sys.executable, "-c", "print(1)")
    stock = host.call(*command, PYTHONPATH=host.folder)
    steered = host.call(ATDB, "run", "--quiet", "--", *command, PYTHONPATH=host.folder)
    assert "no_such_module" in stock.err and steered == stock


@pytest.mark.parametrize("given", [{}, {"PYTHONPATH": ""}, {"PYTHONPATH": ":lib"}])
def test_scripts_and_python_see_the_path_that_the_job_set(host, given):
    code = "import os, sys; print(repr(os.getenv('PYTHONPATH')), [p for p in sys.path if 'atdb' not in p])"
    script = f'echo "${{PYTHONPATH-unset}}"; {sys.executable} -c "{code}"'
    steered = host.call(ATDB, "run", "--quiet", "--", "sh", "-c", script, **given)
    assert steered == host.call("sh", "-c", script, **given)


def test_script_that_replaces_the_path_keeps_the_hook(host):
    script = f"PYTHONPATH=lib {sys.executable} -c 'import sys; sys.modules[\"_atdb_run\"]'"
    host.call(ATDB, "run", "--", "sh", "-c", script)


def test_job_that_forbids_sockets_compiles(host):
    first = "import socket; socket.socket = None"
    assert evaluate(host, host.daemon(), "compile_once('a')", first=first).result == "compiled"


PREEMPTED = """
import signal
from _atdb_run import helper
def preempt(*_): raise TimeoutError
signal.signal(signal.SIGALRM, preempt)
helper.receive = lambda *_: signal.raise_signal(signal.SIGALRM)
def outcome():
    try:
        with cache.guarded(): cache.get("a", Sort.KERNEL)
    except TimeoutError:
        return "raised"
"""


def test_exception_of_the_jobs_signal_handler_reaches_the_job(host):
    assert evaluate(host, host.daemon(), "outcome()", first=PREEMPTED).result == "raised"


def test_framework_whose_hook_has_moved_runs_stock_and_says_so(host):
    package = host.folder / "torch/_inductor"
    package.mkdir(parents=True)
    (package.parent / "__init__.py").write_text("__version__ = '9.9'")
    (package / "utils.py").write_text("def wants_remote_cache(): return False")
    code = "import torch._inductor.utils as u; print(int(u.wants_remote_cache()))"
    ran = host.job(host.daemon(), code, "--text", PYTHONPATH=host.folder)
    assert ran.result == 0
    assert (
        "inductor compiled as it does without atdb, which could not attach to torch 9.9" in ran.err
    )


JIT = """
import json, os, pathlib, time
folder = pathlib.Path(os.environ.get("CUDA_CACHE_PATH", "~/.nv/ComputeCache")).expanduser()
def write(name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
def files(count):
    until = time.monotonic() + 3
    while len(found := {p.name: p.read_text() for p in folder.glob("?/?/*") if "." not in p.name}) < count:
        if time.monotonic() > until:
            break
    print(json.dumps(found))
"""


def test_cuda_jit_cache_grows_from_run_to_run(host):
    daemon = host.daemon()
    host.job(daemon, JIT + "write('a/0/beef', 'one'); write('index', 'its own')")
    host.job(daemon, JIT + "files(1); write('f/f/cafe', 'two')", CUDA_CACHE_PATH=host.new_folder())
    ran = host.job(daemon, JIT + "files(2)")
    assert ran.result == {"beef": "one", "cafe": "two"}
    assert (ran.summary["artifacts_restored"], ran.summary["artifacts_saved"]) == (2, 0)
    assert host.job(daemon, JIT + "files(1)", CUDA_CACHE_DISABLE=1).result == {}


def test_cuda_jit_cache_keeps_its_own_files_and_shares_no_old_ones(host):
    daemon, cache = host.daemon(), host.new_folder()
    host.job(daemon, JIT + "write('a/0/beef', 'stored')")
    (cache / "a/0").mkdir(parents=True)
    for name in ("beef", "dead"):
        (cache / "a/0" / name).write_text("local")
        os.utime(cache / "a/0" / name, (0, 0))
    ran = host.job(daemon, JIT + "files(3)", CUDA_CACHE_PATH=cache)
    assert ran.result == {"beef": "local", "dead": "local"} and ran.summary["artifacts_saved"] == 0


def test_every_adapter_reaches_the_job(host):
    sources = (Path(__file__).parents[2] / "src/run/python/_atdb_run").glob("[a-z]*.py")
    modules = [f"_atdb_run.{source.stem}" for source in sources]
    assert evaluate(host, host.daemon(), f"len([__import__(m) for m in {modules}])").result > 5
