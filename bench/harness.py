"""Running a benchmark's jobs as in new containers: each process has a new home and empty caches.

A job prints "ready" once it has imported and built its model, waits for a line on standard input,
and prints one line of JSON. So several can get ready together, and then use the GPU in turn.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CACHE_VARIABLES = (
    "CUDA_CACHE_PATH",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "XDG_CACHE_HOME",
)
TUNING_S = 180

Reports = dict[str, dict[str, Any]]  # of one turn, by side


def is_summary(line: str) -> bool:
    """Of `atdb run --json`, among a job's standard error."""
    return '"digest":' in line


class Job:
    def __init__(self, command: Sequence[str], home: Path, env: dict[str, str]) -> None:
        self.log = Path(tempfile.mkstemp(dir=home, suffix=".log")[1])
        inherited = {
            name: value for name, value in os.environ.items() if name not in CACHE_VARIABLES
        }
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                env={**inherited, "HOME": str(home), "TMPDIR": str(home), **env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.is_ready = False

    def read_line(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline() or sys.exit(self.log.read_text()[-4000:])

    def await_ready(self) -> None:
        while not self.is_ready:
            self.is_ready = self.read_line().strip() == "ready"

    def run(self) -> dict[str, Any]:
        """Its report, with the summary of `atdb run` if there is one."""
        self.await_ready()
        began = time.monotonic()
        output, _ = self.process.communicate("\n")
        whole = {"until_exit_s": time.monotonic() - began}
        if self.process.returncode:
            sys.exit(self.log.read_text()[-4000:])
        summaries = [line for line in self.log.read_text().splitlines() if is_summary(line)]
        summary = {"summary": json.loads(summaries[-1])} if summaries else {}
        return {**json.loads(output.splitlines()[-1]), **whole, **summary}


class Bench:
    def __init__(
        self, atdb: str, folder: Path, stack: contextlib.ExitStack, container: Sequence[str]
    ) -> None:
        self.atdb, self.folder, self.stack, self.container = atdb, folder, stack, container

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def new_store(self) -> dict[str, str]:
        """The environment of a private daemon that tunes only when it is told to."""
        store = {"ATDB_PRIVATE_DIR": str(self.new_folder()), "AUTOTUNED_TUNE_MISSES": "off"}
        self.stack.callback(self.command, store, "stop")
        return store

    def command(self, store: dict[str, str], *words: str, limit_s: float | None = None) -> str:
        done = subprocess.run(
            [self.atdb, *words],
            env={**os.environ, **store},
            capture_output=True,
            text=True,
            timeout=limit_s,
        )
        if done.returncode:
            print(done.stderr[-2000:], file=sys.stderr)
        return done.stdout

    def tune(self, store: dict[str, str], *flags: str) -> float:
        """What is not done within TUNING_S stays untuned."""
        began = time.monotonic()
        try:
            self.command(store, "tune", "--misses", *flags, limit_s=TUNING_S)
        except subprocess.TimeoutExpired:
            self.command(store, "cancel", "--all")
        return time.monotonic() - began

    def start(
        self, script: str, *words: str, env: dict[str, str] | None = None, home: Path | None = None
    ) -> Job:
        """Under `atdb run`, if the environment is a store's."""
        env = env or {}
        launcher = [self.atdb, "run", "--json", "--"] if "ATDB_PRIVATE_DIR" in env else []
        command = [*self.container, *launcher, sys.executable, str(HERE / script), *words]
        job = Job(command, home or self.new_folder(), env)
        self.stack.callback(job.process.kill)
        return job


@contextlib.contextmanager
def benchmark(atdb: str, container: Sequence[str] = ()) -> Iterator[Bench]:
    """`container` is a command to put before every job, stock's too."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        yield Bench(atdb, Path(folder), stack, container)


def await_ready(*jobs: Job) -> None:
    """So that none is timed while another is importing."""
    for job in jobs:
        job.await_ready()


def show(job: str, side: str, report: dict[str, Any], *hidden: str) -> None:
    shown = {name: value for name, value in report.items() if name not in hidden}
    print(json.dumps({"job": job, "side": side, **shown}), flush=True)


def run_turns(job: str, turns: list[dict[str, Job]]) -> list[Reports]:
    """Shows each report but for its steps' values. Every other turn runs its sides backwards, so
    that a host which is slowing down does not count against the same side each time."""
    await_ready(*(process for turn in turns for process in turn.values()))
    reports: list[Reports] = [{} for _ in turns]
    for number, (turn, of_turn) in enumerate(zip(turns, reports, strict=True)):
        for side in reversed(turn) if number % 2 else turn:
            of_turn[side] = turn[side].run()
            show(job, side, of_turn[side], "values")
    return reports


def run_together(job: str, turns: list[dict[str, Job]], turns_at_once: int) -> None:
    """Runs all sides of several turns at the same moment, so that the host's drift slows them alike."""
    await_ready(*(process for turn in turns for process in turn.values()))
    for start in range(0, len(turns), turns_at_once):
        batch = [entry for turn in turns[start : start + turns_at_once] for entry in turn.items()]
        sides, processes = zip(*batch, strict=True)
        with ThreadPoolExecutor(len(batch)) as threads:
            for side, report in zip(sides, threads.map(Job.run, processes), strict=True):
                show(job, side, report, "values")
