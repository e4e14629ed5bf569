"""What `atdb run` does around a job in a container: --tune, --base-map, launches, the summary."""

import os
import re
import select
import signal
import sys
import tempfile
import time
import urllib.error
import urllib.request

import pytest
from compiling import PRELUDE, evaluate
from containers import ATDB, JOB, atdb, get, listed, needs_root

from support import PATIENCE_S, STANDIN, suspend

STEPS = ["linear repeat=5", "conv repeat=3", "attention"]
IN_CONTAINER = {"SLURM_JOB_ID": 1}
AS_PID_1 = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")


def tuning_daemon(host):
    return host.daemon("--libs", STANDIN, "--tune-misses", "off")


def hits(host, *flags, steps=STEPS, **env):
    return host.steps(steps, "--json", *flags, **env).summary["hits"]


@pytest.mark.parametrize("status", [0, 7])
def test_tune_keeps_the_jobs_exit_status_and_output(host, shared, status):
    script = f"{JOB} 'linear repeat=5' >/dev/null; echo done; exit {status}"
    flags = ("--shared-dir", shared, "--tune")
    ran = host.call(ATDB, "run", *flags, "--", "sh", "-c", script, status=status)
    assert ran.out == "done\n" and "tuned 1 of 1 problem" in ran.err
    assert hits(host, "--shared-dir", shared) == 1


@needs_root
def test_tune_works_as_a_containers_first_process(host, shared):
    host.call(*AS_PID_1, ATDB, "run", "--tune", "--", JOB, *STEPS, ATDB_SHARED_DIR=shared)
    assert hits(host, "--shared-dir", shared) == 2


def test_tune_takes_only_the_runs_own_misses(host):
    daemon = tuning_daemon(host)
    host.steps(["conv repeat=3"], "--server", daemon.socket)
    host.steps(["linear repeat=3"], "--server", daemon.socket, "--tune")
    assert [row["kind"] for row in listed(daemon)] == ["gemm"]


def test_tune_keeps_to_the_jobs_gpu(host):
    log = host.folder / "launches"
    env = {"STANDIN_GPUS": 3, "STANDIN_LOG": log}
    script = f"CUDA_VISIBLE_DEVICES=2 {JOB} 'linear repeat=3'"
    assert "tuned 1 of 1" in host.call(ATDB, "run", "--tune", "--", "sh", "-c", script, **env).err
    launches = re.findall(r"gpu=(\d) pid=(\d+)", log.read_text())
    assert {gpu for gpu, process in launches if process != launches[0][1]} == {"2"}


def test_tune_ends_at_its_budget(host, shared):
    busy = host.folder / "busy"
    busy.touch()
    began = time.monotonic()
    ran = host.steps(STEPS, "--tune", "--tune-budget", "2s", STANDIN_BUSY_WHILE=busy)
    assert time.monotonic() - began < 15
    assert "tuned 2" not in ran.err and "--tune" in ran.err


def test_a_job_that_is_told_to_end_is_not_followed_by_tuning(host):
    began = host.folder / "began"
    steps = ("linear repeat=3", f"touch path={began}", "await path=never")
    job = host.start(ATDB, "run", "--tune", "--", JOB, *steps)
    while not began.exists():
        assert job.poll() is None
        time.sleep(0.01)
    job.terminate()
    assert "tuning" not in job.communicate(timeout=PATIENCE_S)[1]
    assert job.returncode == -signal.SIGTERM


COUNTS_SIGNALS = """
import os, signal, time
seen = []
signal.signal(signal.SIGUSR1, lambda *_: seen.append(1))
print(flush=True)
time.sleep(1)
print(len(seen))
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_job_once_under_tune(host, send):
    job = host.start("setsid", ATDB, "run", "--tune", "--", sys.executable, "-c", COUNTS_SIGNALS)
    job.stdout.readline()
    suspend(job)  # lest the job take two signals for one
    send(job.pid, signal.SIGUSR1)
    time.sleep(0.1)
    job.send_signal(signal.SIGCONT)
    assert job.communicate(timeout=PATIENCE_S)[0] == "1\n"


def test_tune_does_not_hold_the_output_that_the_job_closes(host):
    job = host.start(ATDB, "run", "--tune", "--", "sh", "-c", "exec >&-; read line")
    assert select.select([job.stdout], [], [], PATIENCE_S)[0] and not job.stdout.read()
    job.communicate("\n", timeout=PATIENCE_S)
    assert job.returncode == 0


def test_what_a_job_leaves_running_stays_steered_under_tune(host):
    daemon, go, done = tuning_daemon(host), host.folder / "go", host.folder / "done"
    host.steps(["linear repeat=3"], "--server", daemon.socket, "--tune")
    later = f"{JOB} 'await path={go}' linear; echo $? >{done}.new; mv {done}.new {done}"
    flags = ("--server", daemon.socket, "--tune", "--strict")
    host.call(ATDB, "run", *flags, "--", "sh", "-c", f"({later}) >/dev/null 2>&1 &")
    go.touch()
    until = time.monotonic() + PATIENCE_S
    while not done.exists() and time.monotonic() < until:
        time.sleep(0.02)
    assert done.read_text() == "0\n"


@pytest.fixture
def baked(host):
    daemon, path = tuning_daemon(host), host.folder / "image.atdb"
    host.steps(["linear repeat=5", "attention"], "--server", daemon.socket, "--tune")
    atdb(daemon, "export", path)
    return path


def test_a_base_map_lies_beneath_a_folder(host, shared, baked):
    env = {"ATDB_RUN_BASE_MAP": baked, "ATDB_SHARED_DIR": shared}
    first = host.steps(STEPS, "--json", "--tune", **env).summary
    assert (first["hits"], first["misses"], first["plans_restored"]) == (1, 1, 1)
    assert hits(host, **env) == 2


def test_a_base_map_serves_while_the_daemon_is_down(host, baked):
    assert hits(host, "--base-map", baked, "--server", f"unix:{host.folder}/absent") == 1


def test_a_job_runs_without_a_base_map_that_is_missing(host):
    assert "without its base map" in host.steps(STEPS, ATDB_RUN_BASE_MAP="absent.atdb").err


@pytest.mark.parametrize(
    ("first", "second", "calls_hit"),
    [("", "", 1), ("", "exec", 1), ("RANK=0", "RANK=1", 0), ("RANK=0", "RANK=0", 1)],
    ids=["a later process", "the shell's own", "a late rank", "a second launch of ranks"],
)
def test_only_a_later_launch_gets_what_was_tuned_since(host, first, second, calls_hit):
    daemon = tuning_daemon(host)
    tune = f"LD_PRELOAD= {ATDB} tune --misses --server {daemon.socket}"
    script = f"{first} {JOB} 'linear repeat=5' && {tune} && {second} {JOB} linear"
    ran = host.call(ATDB, "run", "--json", "--server", daemon.socket, "--", "sh", "-c", script)
    assert (ran.summary["calls_hit"], ran.summary["calls_missed"]) == (calls_hit, 6 - calls_hit)


def test_the_summary_says_when_a_runs_gains_will_be_lost(host, shared):
    lost = host.steps(STEPS, **IN_CONTAINER).err
    assert "will be lost" in lost and "ATDB_SHARED_DIR" in lost and "idle" not in lost
    untuned = host.steps(STEPS, ATDB_SHARED_DIR=shared, **IN_CONTAINER).err
    assert "will be lost" not in untuned and "add --tune" in untuned
    named = host.steps(STEPS, "--server", tuning_daemon(host).socket, **IN_CONTAINER).err
    assert "will be lost" not in named and "add --tune" not in named


def test_the_first_line_is_the_compile_time_that_was_spared(host):
    daemon = host.daemon()
    both = "[compile_once(name, takes_s=0.6) for name in 'ab']"
    assert evaluate(host, daemon, both, "--text").err.startswith("atdb: saved 0 s so far\n")
    second = evaluate(host, daemon, both, "--text").err
    assert second.startswith(
        "atdb: saved about 1.2 s of start-up (an estimate, against empty caches)\n"
    )


LOADING = """
from _atdb_run import time_saved

class Graphs:
    @staticmethod
    def load(name, takes_s):
        if cache.get(name, Sort.GRAPH).present:
            time_saved.note_graph_arrival()
        time.sleep(takes_s)

    @staticmethod
    def load_within(name, takes_s):
        Graphs.load(name, takes_s)

for method in ("load", "load_within", "gone"):
    time_saved.watch_loading(cache, Graphs, method)
"""


def test_loading_a_restored_graph_is_not_time_saved(host):
    daemon = host.daemon()
    evaluate(host, daemon, "cache.put('a', Sort.GRAPH, b'graph', 5)")

    def saved(expression):
        return evaluate(host, daemon, expression, first=LOADING).summary["startup_seconds_saved"]

    assert saved("[cache.get('a', Sort.GRAPH).present, Graphs.load('absent', 1)]") == 5
    assert 3 < saved("Graphs.load_within('a', 1)") <= 4


def test_what_a_run_compiled_itself_is_not_time_saved(host):
    made_and_used = "[cache.put('a', Sort.KERNEL, b'k', 5), cache.get('a', Sort.KERNEL).present]"
    ran = evaluate(host, host.daemon(), made_and_used)
    assert ran.result == [None, True]
    assert ran.summary["startup_seconds_saved"] == 0


def test_the_daemon_keeps_runs_and_says_what_would_help(host):
    daemon = tuning_daemon(host)
    steps = ["linear m=1025 n=8 k=8 repeat=4"]
    host.steps(steps, "--server", daemon.socket, "--tune")
    host.steps(steps, "--server", daemon.socket)
    daemon.stop()
    daemon.start()
    second, first = get(f"{daemon.url}/v1/runs")["runs"]
    assert (first["callsMissed"], second["callsHit"], second["command"]) == ("4", "4", "job")
    assert second["costliest"][0]["calls"] == "4"
    assert second["advice"] == ["1,025 is misaligned: 1,088 would be faster still"]


def test_the_private_dashboard_opens_only_with_its_secret(host):
    home = {"HOME": (folder := host.new_folder()), "ATDB_PRIVATE_DIR": folder / "private"}
    home["XDG_RUNTIME_DIR"] = folder
    host.steps(STEPS, **home)
    address = host.call(ATDB, "dashboard", **home).out.strip()
    assert host.call(ATDB, "dashboard", **home).out.strip() == address
    origin, secret = address.split("/#token=")
    assert len(get(f"{origin}/v1/runs", secret)["runs"]) == 1
    for route in ("v1/runs", "v1/devices", "v1/export", "v1/misses", "metrics"):
        for token in (None, "0" * len(secret)):
            with pytest.raises(urllib.error.HTTPError) as refusal:
                get(f"{origin}/{route}", token)
            assert refusal.value.code in (401, 403)
            refusal.value.close()


def test_the_summary_says_when_the_folder_is_on_no_volume(host):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        assert "mount a volume" in host.steps(STEPS, ATDB_SHARED_DIR=memory, container="yes").err


def test_runs_that_record_to_one_file_at_once_lose_nothing(host):
    daemon, recording = host.daemon(), host.new_folder() / "job.atdb"
    flags = ("--quiet", "--server", daemon.socket, "--record", recording)
    together = f"time.sleep(max(0, {time.time() + 3} - time.time()))"
    codes = [f"{PRELUDE}compile_once('{i}', 300_000); {together}" for i in range(8)]
    runs = [host.start(ATDB, "run", *flags, "--", sys.executable, "-c", code) for code in codes]
    assert [run.communicate(timeout=PATIENCE_S)[1] for run in runs] == [""] * 8
    replay = evaluate(
        host, None, "[compile_once(str(i), 300_000) for i in range(8)]", "--map", recording
    )
    assert replay.result == ["restored"] * 8


def test_the_private_daemon_does_not_keep_its_first_jobs_soft_limits(host):
    own = {"ATDB_PRIVATE_DIR": host.new_folder() / "private"}
    host.call("sh", "-c", f"ulimit -S -f 8000 && exec {ATDB} run -- {JOB} linear", **own)
    large = "compile_once('large', 12_000_000)"
    assert [evaluate(host, None, large, **own).result for _ in range(2)] == ["compiled", "restored"]
