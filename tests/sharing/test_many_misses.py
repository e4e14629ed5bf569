"""A job that keeps missing stops asking, and still gets and reports all that it did."""

import json
import re
import urllib.request

import pytest
from containers import ATDB, JOB

from support import PATIENCE_S, STANDIN

SHAPES = 100
TUNED = "gemm m=16 n=8 k=200"


def lookups(daemon):
    with urllib.request.urlopen(daemon.url + "/metrics", timeout=PATIENCE_S) as reply:
        counts = re.findall(r"^atdb_lookups_total.* (\d+)$", reply.read().decode(), re.MULTILINE)
    return sum(map(int, counts))


@pytest.mark.parametrize("source", ["daemon", "--base-map", "--map"])
def test_misses_cost_no_lookup_and_a_later_result_still_hits(host, source):
    tuner = host.daemon("--libs", STANDIN, "--tune-misses", "off")
    host.call(ATDB, "--server", tuner.socket, "run", "--", JOB, TUNED)
    host.call(ATDB, "--server", tuner.socket, "tune", "--misses")
    path = host.new_folder() / "one.atdb"
    host.call(ATDB, "--server", tuner.socket, "export", path)
    daemon = tuner if source == "daemon" else host.daemon("--gpus", "none")
    flags = () if source == "daemon" else (source, path)

    before = lookups(daemon)
    steps = (f"gemm m=1 n=1 k=1 shapes={SHAPES} repeat=3", TUNED)
    ran = host.call(ATDB, "--server", daemon.socket, "run", "--json", *flags, "--", JOB, *steps)
    counts = [ran.summary[name] for name in ("hits", "misses", "calls_missed", "fallbacks")]
    assert counts == [1, SHAPES, 3 * SHAPES, 0]
    if source != "--map":
        assert 32 <= lookups(daemon) - before <= 33
        misses = host.call(ATDB, "--server", daemon.socket, "misses", "--json").out.splitlines()
        assert sum(int(json.loads(line)["count"]) for line in misses) == 3 * SHAPES


@pytest.mark.parametrize(("shapes", "hits"), [(SHAPES, 0), (3, 1)])
def test_a_rank_that_still_asks_gets_what_one_that_stopped_would(host, shapes, hits):
    daemon = host.daemon("--libs", STANDIN, "--tune-misses", "off")
    server = ("--server", daemon.socket)
    host.call(ATDB, *server, "run", "--", JOB, TUNED)
    tuned = host.new_folder() / "tuned.jsonl"
    tuned.write_text(host.call(ATDB, *server, "misses", "--json").out)
    script = (
        f"RANK=0 {JOB} 'gemm m=1 n=1 k=1 shapes={shapes}'"
        f" && LD_PRELOAD= {ATDB} --server {daemon.socket} tune {tuned}"
        f" && RANK=1 {JOB} '{TUNED}'"
    )
    ran = host.call(ATDB, *server, "run", "--json", "--", "sh", "-c", script)
    assert ran.summary["hits"] == hits
