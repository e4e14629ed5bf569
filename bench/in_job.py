"""Times the GEMMs of gemm_jobs.py's jobs: stock, tuned, and on the picks of TunableOp's method.

Each job has one recording run, whose misses are tuned. The three sides then take turns, each time
in a new process, and a part's time is its median over the turns.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
from typing import Any

from harness import Bench, benchmark, run_turns, show

SCRIPT = "gemm_jobs.py"
COUNTS = ("calls_hit", "calls_missed", "fallbacks_by_reason", "gemm_percent_saved")


def store_peer_picks(bench: Bench, misses: str, program: str) -> dict[str, str]:
    store, records = bench.new_store(), bench.new_folder() / "peer.jsonl"
    with records.open("w") as file:
        subprocess.run([program, sys.prefix], input=misses, text=True, stdout=file, check=True)
    bench.command(store, "import", str(records))
    return store


def median_times(reports: list[dict[str, Any]]) -> dict[str, float]:
    parts = reports[0]["times_us"]
    return {part: statistics.median(each["times_us"][part] for each in reports) for part in parts}


def compare(reports: list[dict[str, Any]], stock: dict[str, float]) -> dict[str, Any]:
    times = median_times(reports)
    totals = [sum(report["times_us"].values()) for report in reports]
    summary = reports[-1].get("summary", {})
    return {
        "speedup": sum(stock.values()) / sum(times.values()),
        "least_speedup": min(stock[part] / times[part] for part in times),
        "spread": max(totals) / min(totals) - 1,
        **{name: summary[name] for name in COUNTS if name in summary},
        "times_us": times,
    }


def measure(bench: Bench, job: str, tuned: dict[str, str], options: argparse.Namespace) -> None:
    """`tuned` is the store that has the job's misses."""
    peer = store_peer_picks(bench, bench.command(tuned, "misses", "--json"), options.peer_map)

    sides = {"stock": None, "tuned": tuned, "peer": peer}
    waiting = [
        {side: bench.start(SCRIPT, job, env=env) for side, env in sides.items()}
        for _ in range(options.turns)
    ]
    tuning_s = bench.tune(tuned, *(["--budget", options.budget] if options.budget else []))
    turns = run_turns(job, waiting)
    reports = {side: [turn[side] for turn in turns] for side in sides}
    stock = median_times(reports["stock"])
    for side in sides:
        took = {"tuning_s": tuning_s} if side == "tuned" else {}
        show(job, f"{side}, all turns", compare(reports[side], stock) | took)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", help="as gemm_jobs.py names them")
    parser.add_argument("--turns", type=int, default=3, help="of each side")
    parser.add_argument("--budget", help="for each GEMM, as `atdb tune` takes it")
    parser.add_argument("--atdb", default="atdb", help="the program")
    parser.add_argument("--peer-map", default="build/bench/peer_map", help="the program")
    options = parser.parse_args()
    with benchmark(options.atdb) as bench:
        stores = {job: bench.new_store() for job in options.jobs}
        recordings = {job: bench.start(SCRIPT, job, env=store) for job, store in stores.items()}
        for job, recording in recordings.items():
            recording.run()
            measure(bench, job, stores[job], options)


if __name__ == "__main__":
    main()
