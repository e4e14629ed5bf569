"""/metrics, as Prometheus reads it."""

import re
import shutil
import subprocess

import pytest

from support import ROOT, wait_until
from watched import (
    CRASH,
    FETCHED,
    GPU,
    HOLD,
    PLAIN,
    SCRIPTED,
    VERSIONS,
    gemm,
    result,
    with_wrong_default,
)

LATENCY = "atdb_lookup_duration_seconds"


def promtool(*words, text=None):
    program = shutil.which("promtool") or FETCHED / "promtool"
    return subprocess.run([program, *words], input=text, capture_output=True, text=True)


def scrape(daemon):
    text = daemon.call("/metrics")[1]
    return {name: float(value) for name, value in re.findall(r"^(atdb_\S+) (\S+)$", text, re.M)}


def look_up(daemon, *problems, device=GPU, versions=VERSIONS):
    daemon.ask("/v1/lookup", {"device": device, "versions": versions, "problems": problems})


@pytest.fixture
def cut_off(start, tmp_path):
    """A member of a fleet whose server is not there."""
    return start("--gpus", "none", "--fleet", f"unix:{tmp_path}/none")


def test_promtool_finds_no_fault_alone_or_in_a_fleet(start, cut_off):
    for daemon in (start(), cut_off):
        look_up(daemon, gemm(1))
        daemon.store([with_wrong_default(result(gemm(2)), 'a "quote", a \\ and\na line')])
        text = daemon.call("/metrics")[1]
        checked = promtool("check", "metrics", text=text)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    assert promtool("check", "metrics", text=text.replace("_total", "")).returncode != 0


def test_the_manual_lists_every_family_and_its_rules_load(cut_off, tmp_path):
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    listed = set(re.findall(r"`(atdb_\w+)", manual))
    assert listed == set(re.findall(r"^# TYPE (\S+)", cut_off.call("/metrics")[1], re.M))
    (tmp_path / "rules.yml").write_text(re.search(r"```yaml\n(groups:.*?)```", manual, re.S)[1])
    assert promtool("check", "rules", tmp_path / "rules.yml").returncode == 0


def test_lookups_are_counted_by_outcome_and_timed_by_request(start):
    daemon = start()
    daemon.store([result(gemm(1))])
    look_up(daemon, gemm(1), gemm(1), gemm(2))
    look_up(daemon, gemm(1), device="Another")
    look_up(daemon, gemm(1), versions={"cublaslt": 120800})
    now = scrape(daemon)
    expected = {"hit": 2, "not_tuned": 1, "unknown_device": 1, "other_version": 1, "banned": 0}
    assert {name: now[f'atdb_lookups_total{{outcome="{name}"}}'] for name in expected} == expected

    buckets = {
        float(name.split('"')[1]): value for name, value in now.items() if "_bucket{" in name
    }
    bounds, counts = list(buckets), list(buckets.values())
    assert bounds == sorted(bounds) and counts == sorted(counts)
    assert counts[-1] == now[f"{LATENCY}_count"] == 3
    each = [count - before for before, count in zip([0, *counts], counts, strict=False)]
    least = sum(count * bound for count, bound in zip(each, [0, *bounds], strict=False))
    most = sum(count * bound for count, bound in zip(each, bounds, strict=True) if count)
    assert least < now[f"{LATENCY}_sum"] <= most


def test_tuning_shows_in_the_queue_the_workers_and_the_store(start):
    daemon = start(*SCRIPTED)
    (daemon.folder / "hold").touch()
    job = daemon.tune(HOLD, CRASH, PLAIN)
    wait_until(lambda: scrape(daemon)["atdb_tasks_running"] == 1)
    assert scrape(daemon)["atdb_tasks_queued"] == 2
    (daemon.folder / "hold").unlink()
    daemon.await_job(job)
    now = scrape(daemon)
    assert now["atdb_tasks_queued"] == now["atdb_tasks_running"] == 0
    assert now["atdb_worker_restarts_total"] == now["atdb_rejected_candidates_total"] == 1
    assert now["atdb_records"] == now['atdb_tasks_total{outcome="tuned"}'] == 3
    assert now["atdb_tuning_seconds_total"] > 0
    assert 0 < now["atdb_store_bytes"] < now["atdb_store_cap_bytes"] == 16 << 30


def test_lag_grows_only_in_a_fleet_that_is_out_of_reach(start, cut_off):
    wait_until(lambda: scrape(cut_off)["atdb_fleet_lag_seconds"] > 0)
    assert scrape(start())["atdb_fleet_lag_seconds"] == 0
