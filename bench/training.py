"""Runs PyTorch jobs stock and under `atdb run` in turn; docs/reference/benchmarks.md has the method.

`atdb` must be on the PATH, and uses whichever daemon it finds. Prints one line of JSON for each run.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import is_summary

STEP = [sys.executable, str(Path(__file__).with_name("train_step.py"))]
ATDB_RUN = ["atdb", "run", "--json"]
STEADY_TURNS = 8
COPIES = 5  # of each side, on the GPU together


class Run:
    """A job that has started, and waits for its turn on the GPU."""

    def __init__(self, label: str, command: list[str], cache: Path) -> None:
        self.label = label
        env = {
            **os.environ,
            "CUDA_CACHE_PATH": str(cache),
            "TORCHINDUCTOR_CACHE_DIR": str(cache.parent / "inductor"),
        }
        if "--deterministic" in command:
            env["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        pipe = subprocess.PIPE
        self.log = Path(tempfile.mkstemp(dir=cache.parent, suffix=".log")[1])
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, env=env, stdin=pipe, stdout=pipe, stderr=log, text=True
            )

    def await_ready(self) -> None:
        assert self.process.stdout
        self.process.stdout.readline()

    def take_turn(self) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        print(file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            sys.exit(
                f"{self.label}: the job ended with status {self.process.wait()}\n{self.log.read_text()}"
            )
        return {"run": self.label, **json.loads(line)}

    def release(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def report(self) -> bool:
        assert self.process.stdout
        for line in self.process.stdout:
            print(json.dumps({"run": self.label, **json.loads(line)}), flush=True)
        passed = self.process.wait() == 0
        for line in self.log.read_text().splitlines():
            if is_summary(line):
                print(json.dumps({"run": self.label, "summary": json.loads(line)}), flush=True)
            else:
                print(line, file=sys.stderr)
        return passed


def in_turn(runs: list[Run]) -> bool:
    for run in runs:
        run.await_ready()
    passed = True
    for run in runs:
        run.release()
        passed &= run.report()
    return passed


def start_recording(jobs: list[str], cache: Path) -> Run:
    return Run("record", [*ATDB_RUN, "--", *STEP, *jobs, "--steps", "2"], cache)


def record(groups: list[list[str]], work: Path) -> bool:
    """One short run of each under `atdb run`, alone and cold, since it times its own set-up."""
    return in_turn(
        [start_recording(jobs, work / f"record-{nth}") for nth, jobs in enumerate(groups)]
    )


def start_pair(jobs: list[str], cache: str, stem: str) -> list[Run]:
    """A cold run has an empty CUDA cache, and the warm one after it has what that left."""
    step = [*STEP, *jobs, "--turns", str(1 + STEADY_TURNS)]
    return [
        Run(f"{mode} {cache}", [*prefix, *step], Path(f"{stem}-{mode}"))
        for mode, prefix in (("stock", []), ("atdb", [*ATDB_RUN, "--"]))
    ]


def compare(pair: list[Run], jobs: list[str]) -> bool:
    """Each takes its first step, and then they alternate, so that both meet the same clocks."""
    for _ in jobs:
        firsts = [run.take_turn() for run in pair]
        rounds = [[run.take_turn() for run in pair] for _ in range(STEADY_TURNS)]
        for first, turns in zip(firsts, zip(*rounds, strict=True), strict=True):
            for name, key in (("steady_step_ms", "done_s"), ("host_ms", "queued_s")):
                first[name] = 1e3 * statistics.median(s for turn in turns for s in turn[key])
            print(json.dumps(first), flush=True)
    reports = [run.report() for run in pair]
    return all(reports)


def steady(job: str, work: Path) -> bool:
    """The median steps of several copies, which take their turns in shuffled order."""
    runs = [run for _ in range(COPIES) for run in start_pair([job], "copy", f"{work}/steady")]
    for run in runs:
        run.await_ready()
    with ThreadPoolExecutor(len(runs)) as threads:
        list(threads.map(Run.take_turn, runs))
    steps: dict[Run, list[float]] = {run: [] for run in runs}
    for _ in range(STEADY_TURNS):
        for run in random.sample(runs, len(runs)):
            steps[run] += run.take_turn()["done_s"]
    for run, times in steps.items():
        line = {"run": run.label, "job": job, "steady_step_ms": 1e3 * statistics.median(times)}
        print(json.dumps(line), flush=True)
    reports = [run.report() for run in runs]
    return all(reports)


def repeat(jobs: list[str], work: Path) -> bool:
    """Freezes a map in deterministic mode, and runs twice from it."""
    frozen = str(work / "frozen.atdb")
    step = ["--", *STEP, *jobs, "--steps", "2", "--deterministic"]
    cache = work / "repeat"
    if not in_turn([Run("freeze", [*ATDB_RUN, "--record", frozen, *step], cache)]):
        return False
    return in_turn([Run(f"frozen {n}", [*ATDB_RUN, "--map", frozen, *step], cache) for n in (1, 2)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", help="any of record,tune,cold,warm,steady,repeat")
    parser.add_argument("groups", nargs="+", help="jobs of train_step.py; A+B share a process")
    parser.add_argument("--effort", default="normal")
    options = parser.parse_args()
    stages = options.stages.split(",")
    groups = [group.split("+") for group in options.groups]
    caches = [cache for cache in ("cold", "warm") if cache in stages]
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        if "record" in stages:
            passed &= record(groups, Path(folder))
        pairs = [
            (start_pair(jobs, cache, f"{folder}/{nth}"), jobs)
            for nth, jobs in enumerate(groups)
            for cache in caches
        ]
        if "tune" in stages:
            tune = ["atdb", "tune", "--misses", "--effort", options.effort]
            passed &= subprocess.call(tune, stdout=sys.stderr) == 0
        for run in (run for pair, _ in pairs for run in pair):
            run.await_ready()
        for pair, jobs in pairs:
            passed &= compare(pair, jobs)
        every_job = [job for jobs in groups for job in jobs]
        if "steady" in stages:
            for job in every_job:
                passed &= steady(job, Path(folder))
        if "repeat" in stages:
            passed &= repeat(every_job, Path(folder))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
