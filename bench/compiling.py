"""Times the first step of compiled_jobs.py's jobs, in a first run and in a second.

The second is stock with the first's cache folders, or else has none and is under `atdb run`: with
the first's daemon, or with only its shared folder.
"""

from __future__ import annotations

import argparse

from harness import Bench, Job, benchmark, run_together, run_turns

SCRIPT = "compiled_jobs.py"
NAMESPACES = ("unshare", "--map-current-user", "--mount", "--net", "--ipc")


def measure(bench: Bench, job: str, options: argparse.Namespace) -> None:
    first = []
    for _ in range(options.first_turns):  # the second runs follow on from the last of these
        store, home = bench.new_store(), bench.new_folder()
        shared = {"ATDB_SHARED_DIR": str(bench.new_folder())}
        tuning = (
            {"ATDB_RUN_TUNE": "1", "ATDB_RUN_TUNE_BUDGET": options.tune} if options.tune else {}
        )
        sides = {} if options.no_stock else {"stock": bench.start(SCRIPT, job)}
        sides["first run"] = bench.start(SCRIPT, job, env=store | shared | tuning, home=home)
        first.append(sides)
    if options.together:  # on a GPU so shared, no timings are saved for a second run
        run_together(job, first, options.together)
        return
    run_turns(job, first)

    def start_each() -> dict[str, Job]:
        return {
            "warm local cache": bench.start(SCRIPT, job, "--data=1", home=home),
            "daemon": bench.start(SCRIPT, job, "--data=1", env=store),
            "shared folder": bench.start(SCRIPT, job, "--data=1", env=bench.new_store() | shared),
        }

    run_turns(job, [start_each() for _ in range(options.turns)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", help="as compiled_jobs.py names them")
    parser.add_argument("--no-stock", action="store_true", help="leave out the stock first run")
    parser.add_argument("--first-turns", type=int, default=1, help="of each kind of first run")
    parser.add_argument("--turns", type=int, default=1, help="of each kind of second run")
    parser.add_argument(
        "--together", type=int, metavar="TURNS", help="only first runs, so many turns at a time"
    )
    parser.add_argument("--tune", metavar="BUDGET", help="tune after the first run, for so long")
    parser.add_argument("--namespaces", action="store_true", help="give each job its own")
    parser.add_argument("--atdb", default="atdb", help="the program")
    options = parser.parse_args()
    with benchmark(options.atdb, NAMESPACES if options.namespaces else ()) as bench:
        for job in options.jobs:
            measure(bench, job, options)


if __name__ == "__main__":
    main()
