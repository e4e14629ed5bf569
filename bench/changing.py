"""Times the jobs of changing_jobs.py: stock, with PyTorch's variable, and under `atdb run`.

Each job has one recording run, whose misses are tuned, and is then timed on other data. These loops
are bound by the host, whose speed drifts. So the sides of a comparison run one after the other, in
several turns, and a figure is the median of the turns' ratios.
"""

from __future__ import annotations

import argparse
import statistics
from typing import Any

from harness import Bench, Job, Reports, benchmark, run_turns, show

SCRIPT = "changing_jobs.py"
RECORDED = ("--data=1", "--once")
FLASH = {"TORCH_CUDNN_SDPA_DEPRIORITIZED": "1"}


def difference(ours: dict[str, Any], stock: dict[str, Any]) -> float:
    """The largest relative one, over every step's loss and gradient norm."""
    steps = zip(ours["values"], stock["values"], strict=True)
    return max(float(abs(a / b - 1)) for step in steps for a, b in zip(*step, strict=True))


def ratio(turns: list[Reports], side: str, over: str, figure: str = "loop_s") -> float:
    return float(statistics.median(turn[side][figure] / turn[over][figure] for turn in turns))


def start_recording(bench: Bench, job: str, store: dict[str, str]) -> dict[str, Job]:
    return {
        "stock, recorded data": bench.start(SCRIPT, job, *RECORDED),
        "first run": bench.start(SCRIPT, job, *RECORDED, env=store),
    }


def start_on_other_data(bench: Bench, job: str, store: dict[str, str], turn: int) -> dict[str, Job]:
    """Each turn has its own data, or it would restore the plans of the one before."""
    sides = {"stock": None, "variable": FLASH, "tuned": store}
    if job in ("resnet50", "checkpointed"):
        del sides["variable"]
    data = f"--data={2 + turn}"
    return {side: bench.start(SCRIPT, job, data, env=env) for side, env in sides.items()}


def measure(bench: Bench, job: str, turns: int) -> None:
    stores = [bench.new_store() for _ in range(turns)]
    recorded = run_turns(job, [start_recording(bench, job, store) for store in stores])

    store = stores[0]
    waiting = [start_on_other_data(bench, job, store, turn) for turn in range(turns)]
    tuning_s = bench.tune(store)
    timed = run_turns(job, waiting)
    figures = {
        "speedup": ratio(timed, "stock", "tuned"),
        "again_over_stock": ratio(timed, "tuned", "stock", "again_s"),
        "first_run_over_stock": ratio(recorded, "first run", "stock, recorded data"),
        "difference": max(difference(turn["tuned"], turn["stock"]) for turn in timed),
        "tuning_s": tuning_s,
    }
    if "variable" in timed[0]:
        figures["speedup_over_variable"] = ratio(timed, "variable", "tuned")
    show(job, "all turns", figures)

    if job == "short":
        (turn,) = run_turns("checkpointed", [start_on_other_data(bench, "checkpointed", store, 0)])
        show("checkpointed", "all turns", {"difference": difference(turn["tuned"], turn["stock"])})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=("short", "long", "generate", "resnet50"))
    parser.add_argument("--turns", type=int, default=3, help="of each side")
    parser.add_argument("--atdb", default="atdb", help="the program")
    options = parser.parse_args()
    for job in options.jobs:
        with benchmark(options.atdb) as bench:
            measure(bench, job, options.turns)


if __name__ == "__main__":
    main()
