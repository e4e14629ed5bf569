"""A real autotuned for a test, and what the tests know of the stand-in GPU."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import atdb

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ATDB_TEST_BUILD", ROOT / "build"))
STANDIN = BUILD / "standin"
PATIENCE_S = 60

DEVICE = "Stand-in GPU sm_9.0 2GiB 4SM"
VERSIONS = atdb.Versions(cuda_major=13, cublaslt=130100, cudnn=91900)
FASTEST_ALGORITHM, FASTEST_ENGINE = 71, 5

GEMM = atdb.Gemm(64, 32, 48, "bf16")
CONV = atdb.Conv(n=2, c=8, k=8, input=(6, 6), filter=3, pad=1, dtype="bf16", layout="nhwc")
UNTUNED = atdb.Gemm(7, 7, 7, "fp64")


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Daemon:
    def __init__(self, folder: Path, flags: Sequence[str] = ("--gpus", "none"), **env: str) -> None:
        self.socket = f"unix:{folder}/socket"
        self.log = folder / "log"
        self.command = [f"{BUILD}/bin/autotuned", "--db", f"{folder}/db", *flags]
        self.command += ["--listen", "http://127.0.0.1:0", "--listen", self.socket]
        self.env = {"PATH": os.environ["PATH"], "STANDIN_SUGGEST_FASTEST": "1", **env}
        self.start()

    def start(self) -> None:
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stderr=log, env=self.env)
        deadline = time.monotonic() + PATIENCE_S
        while " is ready" not in (text := self.log.read_text()):
            assert self.process.poll() is None and time.monotonic() < deadline, text
            time.sleep(0.01)
        self.url = re.findall(r"listening on (http://[\d.:]+)", text)[0]

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0, self.log.read_text()


def suspend(process: subprocess.Popen) -> None:
    """Until SIGSTOP has taken effect, the process's other threads go on answering."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


def connect(server: str, **options: object) -> atdb.Client:
    return atdb.Client(
        server, **{"device": DEVICE, "versions": VERSIONS, "timeout_s": PATIENCE_S, **options}
    )


def run(*command: object, cwd: Path | None = None, **env: object) -> str:
    """The output of a command, which must succeed."""
    settings = {**os.environ, **{name: str(value) for name, value in env.items()}}
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=settings,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_on_standin(code: str, cwd: Path | None = None, **env: object) -> str:
    """Runs Python in a process whose GPU and libraries are the stand-in's."""
    settings = {
        "LD_LIBRARY_PATH": STANDIN,
        "CUDA_VISIBLE_DEVICES": 0,
        "PYTHONPATH": ROOT / "python",
    }
    return run(sys.executable, "-c", code, cwd=cwd, **{**settings, **env})
