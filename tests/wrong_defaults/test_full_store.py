"""A daemon at its cap."""

import json
import re
import time

import pytest
from faulty import FLAGS, GEMM, SPLITS, Site

from support import wait_until


@pytest.fixture
def site(host):
    site, path = Site(host, SPLITS, idle_tuning="on"), host.folder / "many.jsonl"
    site.atdb("tune", *FLAGS, "--k", 48, "--effort", "quick")
    record = json.loads(site.atdb("export", "-", "--format", "json").out)
    with path.open("w") as file:
        for n in range(1000, 5000):
            record["key"]["problem"]["gemm"]["n"] = n
            print(json.dumps(record), file=file)
    site.atdb("import", path)
    site.daemon.stop()
    site.daemon.command += ["--max-store-size", "1MiB"]
    site.daemon.start()
    return site


def test_it_still_takes_a_finding(site):
    site.run(GEMM, status=1)
    site.await_checks(1)
    assert site.run(GEMM).summary["wrong_defaults"] == 1


def test_it_takes_a_convolutions_finding_without_its_plans(site):
    site.fault, step = {"STANDIN_FAULT": "first:wrong"}, "conv type=fp32"
    assert "Jobs now get" in site.run(step, flags=("--tune",), status=1).err
    assert site.run(step).summary["wrong_defaults"] == 1


def test_it_tunes_a_miss_once_and_says_why_that_failed(site):
    site.run("gemm m=16 n=8 k=96 repeat=3")
    wait_until(lambda: "--max-store-size" in site.atdb("misses").out)
    tasks = re.compile(r"^atdb_tasks_total.*", re.MULTILINE)
    site.await_checks(1)
    before = tasks.findall(site.get("/metrics"))
    time.sleep(1.5)
    assert before and tasks.findall(site.get("/metrics")) == before
