"""A daemon that was out of reach at a job's first call protects the job once it is back."""

import json
import re
from pathlib import Path

import pytest
from containers import ATDB, JOB
from faulty import DETERMINISTIC, RANGE, SPLITS, Site, launches_in

from support import PATIENCE_S, wait_until

ATTENTION = "attention heads=2 length=2 width=4 keys="


def run_across_an_outage(site, during, after, *flags, **env):
    """Gives the summary and the launches. The job exits with 1 at a wrong result."""
    folder = site.host.new_folder()
    waiting, resumed, log = folder / "waiting", folder / "resumed", folder / "log"
    steps = (during, f"touch path={waiting}", f"await path={resumed}", after)
    socket = Path(site.daemon.socket.removeprefix("unix:"))
    hidden = socket.rename(socket.with_name("hidden"))
    command = (ATDB, "--server", site.daemon.socket, "run", "--json", *flags, "--", JOB, *steps)
    job = site.host.start(*command, STANDIN_LOG=log, **site.fault, **env)
    wait_until(lambda: waiting.exists() or job.poll() is not None)
    assert waiting.exists()
    hidden.rename(socket)
    resumed.touch()
    _, err = job.communicate(timeout=PATIENCE_S)
    assert job.returncode == 0, err
    return json.loads(err.splitlines()[-1]), launches_in(log)


@pytest.mark.parametrize("mode", [{}, DETERMINISTIC])
def test_a_range_replaces_the_wrong_pick(host, mode):
    site = Site(host, SPLITS)
    site.atdb("tune", *RANGE)
    summary, _ = run_across_an_outage(site, "gemm m=8 n=8 k=8", "gemm m=16 n=33 k=200", **mode)
    assert summary["wrong_defaults"] == 1 and "lookups failed" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("ban", "during", "after"),
    [
        (("algorithm=6", "--whole"), "gemm m=16 n=8 k=200", "gemm m=16 n=16 k=200"),
        (("engine=8", "k24=6"), ATTENTION + "8", ATTENTION + "16"),
    ],
)
def test_a_ban_holds(host, ban, during, after):
    site = Site(host, {})
    _, unbanned = run_across_an_outage(site, during, after)
    site.atdb("deny", *ban)
    _, banned = run_across_an_outage(site, during, after)
    assert banned[0] == unbanned[0] and banned[-1] != unbanned[-1]


def test_a_ban_holds_for_a_deterministic_job_whose_problem_is_tuned(host):
    site = Site(host, {})
    site.atdb("tune", "--m", 16, "--n", 8, "--k", 32, "--dtype", "bf16", "--effort", "quick")
    site.atdb("deny", "algorithm=6", "--whole")
    _, ran = run_across_an_outage(site, "gemm m=8 n=8 k=8", "gemm m=16 n=8 k=32", **DETERMINISTIC)
    assert ["algo=6 " in launch for launch in ran] == [True, False]


def test_a_ban_holds_for_the_results_of_a_base_map(host):
    site, path = Site(host, {}), host.new_folder() / "base.atdb"
    for n in (8, 16):
        site.atdb("tune", "--m", 16, "--n", n, "--k", 32, "--dtype", "bf16", "--effort", "quick")
    site.atdb("export", path)
    site.atdb("delete", "--kind", "gemm", "--yes")
    steps = ("gemm m=16 n=8 k=32", "gemm m=16 n=16 k=32", "--base-map", path)
    summary, unbanned = run_across_an_outage(site, *steps)
    assert summary["hits"] == 2
    winner = re.search(r"algo=(\d+) ", unbanned[-1])
    site.atdb("deny", f"algorithm={winner[1]}", "--whole")
    assert winner[0] not in run_across_an_outage(site, *steps)[1][-1]
