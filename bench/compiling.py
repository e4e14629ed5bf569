"""Times the first step of compiled_jobs.py's jobs, in a first run and in a second.

The second is stock with the first's cache folders, or else has none and is under `atdb run`: with
the first's daemon, or with only its shared folder.
"""

from __future__ import annotations

import argparse

from harness import Bench, Job, await_ready, benchmark, show

SCRIPT = "compiled_jobs.py"


def measure(bench: Bench, job: str, options: argparse.Namespace) -> None:
    store, home = bench.new_store(), bench.new_folder()
    shared = {"ATDB_SHARED_DIR": str(bench.new_folder())}
    if options.map:
        bench.command(store | shared, "import", options.map)
    first = {} if options.no_stock else {"stock": bench.start(SCRIPT, job)}
    first["first run"] = bench.start(SCRIPT, job, env=store | shared, home=home)
    await_ready(*first.values())
    for side, process in first.items():
        show(job, side, process.run())

    def start_each() -> dict[str, Job]:
        return {
            "warm local cache": bench.start(SCRIPT, job, "--data=1", home=home),
            "daemon": bench.start(SCRIPT, job, "--data=1", env=store),
            "shared folder": bench.start(SCRIPT, job, "--data=1", env=bench.new_store() | shared),
        }

    second = [pair for _ in range(options.turns) for pair in start_each().items()]
    await_ready(*(process for _, process in second))
    for side, process in second:
        show(job, side, process.run())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", help="as compiled_jobs.py names them")
    parser.add_argument("--no-stock", action="store_true", help="leave out the stock first run")
    parser.add_argument("--turns", type=int, default=1, help="of each kind of second run")
    parser.add_argument("--map", help="tuned results for the first run to begin with")
    parser.add_argument("--atdb", default="atdb", help="the program")
    options = parser.parse_args()
    with benchmark(options.atdb) as bench:
        for job in options.jobs:
            measure(bench, job, options)


if __name__ == "__main__":
    main()
