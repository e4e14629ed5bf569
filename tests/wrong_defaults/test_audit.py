"""`atdb audit`."""

import json
import re

import pytest
from containers import ATDB, listed
from faulty import CLASSIC, CONV, ENGINE, FLAGS, GEMM, SPLITS, Site


def lines(ran):
    return [json.loads(line) for line in ran.out.splitlines()]


def test_a_sound_library_passes_and_nothing_is_stored(host):
    site = Site(host, {})
    path = host.new_folder() / "list.csv"
    path.write_text("name,m,n,k,dtype\nup,64,32,200,bf16\nodd,61,7,33,fp32\nall,8,8,8:800:8,fp16\n")
    assert re.fullmatch(
        r"Checked 102 problems on Stand-in .*: 0 wrong\.\n", site.atdb("audit", path).out
    )
    assert not listed(site.daemon)


@pytest.mark.parametrize("fault", [SPLITS, CLASSIC])
@pytest.mark.parametrize("sizes", ["8:800:8", "100:700", "200:600"])
def test_it_finds_exactly_the_wrong_lengths_of_a_range(host, fault, sizes):
    first, last = map(int, sizes.split(":")[:2])
    site = Site(host, fault)
    ran = site.atdb("audit", "--json", *FLAGS, "--k", sizes, status=1)
    wrong = [k for k in range(200, last + 1, 200) if k >= first]
    assert [(line["problem"]["k"], line["outcome"]) for line in lines(ran)] == [
        (k, "wrong") for k in wrong
    ]
    assert "earlier runs" in ran.err and len(site.wrong()) == len(wrong)
    site.run(GEMM)


def test_it_sweeps_every_axis_of_a_range(host):
    ranges = ("--m", 16, "--n", "8:32:8", "--k", "150:250", "--dtype", "fp16")
    ran = Site(host, SPLITS).atdb("audit", "--json", *ranges, status=1)
    assert [(line["problem"]["n"], line["problem"]["k"]) for line in lines(ran)] == [
        (n, 200) for n in (8, 16, 24, 32)
    ]


@pytest.mark.parametrize(("fault", "step"), [(SPLITS, GEMM), (ENGINE, CONV)])
def test_misses_that_the_daemon_has_already_replaced_still_count(host, fault, step):
    site = Site(host, fault, idle_tuning="on")
    site.run(step, status=1)
    site.await_checks(1)
    assert [
        line["outcome"] for line in lines(site.atdb("audit", "--misses", "--json", status=1))
    ] == ["wrong"]
    site.atdb("misses", "--clear")
    assert site.atdb("audit", "--misses").out == "Checked 0 problems: 0 wrong.\n"


def test_it_corrects_a_result_that_did_not_know_of_the_fault(host):
    site = Site(host, {})
    site.atdb("tune", *FLAGS, "--k", 200)
    site.fault = CLASSIC
    site.atdb("audit", *FLAGS, "--k", 200, status=1)
    assert site.run(GEMM).summary["wrong_defaults"] == 1


@pytest.mark.parametrize("shared", ["--stride-a", "--stride-b"])
def test_classic_cublas_is_checked_where_a_batch_shares_an_operand(host, shared):
    words = (ATDB, "audit", *FLAGS, "--k", 200, "--batch", 2, shared, 0)
    assert "0 wrong" in host.call(*words).out
    assert "1 wrong" in host.call(*words, status=1, **CLASSIC).out


def test_it_needs_no_daemon_to_be_running(host):
    assert "1 wrong" in host.call(ATDB, "audit", *FLAGS, "--k", 200, status=1, **SPLITS).out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--m", "1:4000", "--n", "1:4000", "--k", 8, "--dtype", "bf16"), "limit of 1000000 sizes"),
        (("--m", 40000, "--n", 40000, "--k", 8, "--dtype", "fp32"), "could not be checked"),
    ],
)
def test_what_cannot_be_checked_is_no_pass(host, words, cause):
    assert cause in Site(host, {}).atdb("audit", *words, status=1).err


@pytest.mark.parametrize("fault", ["first:illegal-address", "first:crash"])
def test_a_pick_that_crashes_is_not_passed(host, fault):
    ran = Site(host, {"STANDIN_FAULT": fault}).atdb("audit", *FLAGS, "--k", 256, status=1)
    assert "the library's own pick does not run" in ran.out


@pytest.mark.parametrize("sizes", ["184:328:8", "100:399"])
def test_a_classic_call_that_faults_fails_its_own_size_alone(host, sizes):
    site = Site(host, {"STANDIN_CLASSIC_FAULTS_AT": "200", "STANDIN_PICK_DROPS_AT": "320"})
    ran = site.atdb("audit", "--json", *FLAGS, "--k", sizes, status=1)
    outcomes = [(line["problem"]["k"], line["outcome"]) for line in lines(ran)]
    assert outcomes == [(200, "failed"), (320, "wrong")]
    assert "does not run in classic cuBLAS" in ran.out


@pytest.mark.parametrize("count", [100, 100_000])
@pytest.mark.parametrize(
    "fault", [{"STANDIN_CLASSIC_FAULTS_AT": "8"}, {"STANDIN_FAULT": "first:refused"}]
)
def test_a_range_that_keeps_failing_is_given_up(host, fault, count):
    """The longer one is swept, and its last sizes would not fit in memory."""
    sizes = ("--lda", 4096, "--k", f"8:{8 * count}:8")
    ran = Site(host, fault).atdb("audit", "--json", *FLAGS, *sizes, status=1)
    assert [line["problem"]["k"] for line in lines(ran)] == [8, 16, 24]
    assert f"{count} problems could not be checked" in ran.err


def test_a_problem_is_tuned_though_classic_cublas_faults_on_it(host):
    site = Site(host, {"STANDIN_CLASSIC_FAULTS_AT": "200"})
    site.atdb("tune", *FLAGS, "--k", 200)
    assert site.run(GEMM).summary["hits"] == 1


def test_a_problem_that_the_library_refuses_is_not_passed(host):
    types = ("--dtype", "fp8_e4m3", "--out-dtype", "bf16", "--transa", "T")
    scales = ("--a-scaling", "block_128x128", "--b-scaling", "block_1x128")
    ran = Site(host, {}).atdb("audit", "--m", 64, "--n", 3, "--k", 128, *types, *scales, status=1)
    assert "it has none for this problem" in ran.out
