"""A wrong default beside kernels that crash or are refused."""

import pytest
from faulty import CLASSIC, DETERMINISTIC, FLAGS, GEMM, SPLITS, Site

CRASHING_CANDIDATE = {"STANDIN_FAULT": "crash", "STANDIN_SUGGEST_FASTEST": "1"}


def test_a_crashing_candidate_does_not_hide_a_wrong_classic_call(host):
    site = Site(host, CLASSIC | CRASHING_CANDIDATE)
    assert "1 wrong" in site.atdb("audit", *FLAGS, "--k", 200, status=1).out
    assert site.run(GEMM, **DETERMINISTIC).summary["wrong_defaults"] == 1


def test_nor_does_it_in_a_range(host):
    site = Site(host, CLASSIC | CRASHING_CANDIDATE)
    site.atdb("tune", "--m", 16, "--n", "1:16", "--k", 200, "--dtype", "bf16", "--budget", "20ms")
    assert site.run(GEMM, **DETERMINISTIC).summary["wrong_defaults"] == 1


@pytest.mark.parametrize("fault", ["first:crash", "first:illegal-address", "first:refused"])
def test_a_wrong_pick_is_not_replaced_by_one_that_does_not_run(host, fault):
    site = Site(host, SPLITS | {"STANDIN_FAULT": fault})
    site.atdb("audit", *FLAGS, "--k", 200, status=1)
    (found,) = site.run(GEMM, **DETERMINISTIC).summary["wrong_default_problems"]
    assert found["replaced"]


def test_a_pick_that_crashes_does_not_lose_a_misaligned_range(host):
    site = Site(host, {"STANDIN_FAULT": "first:illegal-address"})
    misaligned = ("--m", 257, "--k", 64, "--transa", "T", "--dtype", "bf16")
    site.atdb("tune", *misaligned, "--n", "1:512", "--budget", "20ms")
    assert site.atdb("lookup", *misaligned, "--n", 64, "--json").result["hit"]


@pytest.mark.parametrize("where", [(), ("--local",)])
def test_a_check_says_that_the_pick_crashed(host, where):
    site = Site(host, {})
    site.run(GEMM, **DETERMINISTIC)
    site.fault = {"STANDIN_CLASSIC_FAULTS_AT": "200"}
    site.daemon.stop()
    site.daemon.env |= site.fault
    site.daemon.start()
    assert "does not run in classic cuBLAS" in site.atdb("tune", "--misses", *where).err


def test_a_replacement_that_is_refused_gives_way_to_the_next(host):
    site = Site(host, SPLITS)
    site.atdb("audit", *FLAGS, "--k", 200, status=1)
    site.fault = SPLITS | {"STANDIN_FAULT": "first:refused"}
    summary = site.run(GEMM, **DETERMINISTIC).summary
    assert [found["replaced"] for found in summary["wrong_default_problems"]] == [True]


@pytest.mark.parametrize("guarantee", [{}, DETERMINISTIC])
def test_a_run_is_told_when_every_replacement_was_refused(host, guarantee):
    site = Site(host, SPLITS)
    site.atdb("audit", *FLAGS, "--k", 200, status=1)
    site.fault = SPLITS | {"STANDIN_ONLY_SPLITS_AT": "200"}
    summary = site.run(GEMM, status=1, **guarantee).summary
    assert [found["replaced"] for found in summary["wrong_default_problems"]] == [False]
    assert "this run is affected too" in site.run(GEMM, flags=(), status=1, **guarantee).err
