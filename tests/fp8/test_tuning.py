"""FP8 GEMMs with each kind of scale are verified, tuned and steered."""

import json
import re

import pytest
from containers import ATDB, JOB

from support import STANDIN

# 144 rows end within a second block, and 272 terms within a third, whose scales are then padded.
SIZES = "m=144 n=8 k=272"
FLAGS = ("--transa", "T", "--m", 144, "--n", 8, "--k", 272, "--dtype", "fp8_e4m3")
ROW = ("--a-scaling", "row", "--b-scaling", "row")
BLOCKS = ("--a-scaling", "128x128", "--b-scaling", "1x128")
FP8_OUT = ("--scaled", "--out-dtype", "fp8_e4m3", "--out-scaled", "--amax")
FASTEST = 71  # the stand-in's algorithm that only a search finds


def commands(host, **fault):
    daemon = host.daemon("--libs", STANDIN, "--tune-misses", "off", **fault)
    return lambda *words, **more: host.call(
        ATDB, "--server", daemon.socket, *words, **fault, **more
    )


def algorithms(host, atdb, step):
    """Those that a job launches. It exits with 1 at a wrong result."""
    log = host.new_folder() / "log"
    summary = atdb("run", "--json", "--", JOB, step, STANDIN_LOG=log).summary
    return {int(each) for each in re.findall(r"matmul algo=(\d+)", log.read_text())}, summary


@pytest.mark.parametrize(
    "options",
    [
        "",
        "a_by=row b_by=row bias=1 fast_accum=1",
        "a_by=128x128 b_by=1x128 type=fp32 c=d",
        "a_by=1x128 b_by=128x128 type=fp16 bias=1 capture=1 stream=1",
        "a_by=1x128 b_by=1x128",
        "fp8_out=1 type=fp16",
        "fp8_out=1 bias=1 c=null",
        "fp8_out=1 type=fp16 bias=1",
    ],
)
def test_a_jobs_miss_is_checked_tuned_and_then_steered(host, options):
    atdb = commands(host)
    step = f"scaled {SIZES} repeat=3 {options}"
    stock, summary = algorithms(host, atdb, step)
    assert FASTEST not in stock and summary["misses"] == 1
    assert "WRONG" not in atdb("tune", "--misses").err
    steered, summary = algorithms(host, atdb, step)
    assert steered == {FASTEST} and summary["hits"] == 1 and not summary["wrong_defaults"]


@pytest.mark.parametrize(("by_row", "options"), [(0, ""), (1, "a_by=row b_by=row")])
def test_a_row_of_tunableops_is_the_problem_that_pytorch_runs(host, by_row, options):
    atdb, untuned = commands(host), host.folder / "tunableop_untuned0.csv"
    untuned.write_text(
        "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,"
        f"tn_144_8_272_ld_272_272_144_rw_{by_row}_bias_None\n"
    )
    atdb("tune", untuned)
    assert algorithms(host, atdb, f"scaled {SIZES} {options}")[0] == {FASTEST}


def test_a_result_serves_only_its_own_kind_of_scales(host):
    atdb = commands(host)
    atdb("tune", *FLAGS, *ROW, "--out-of-place")
    assert algorithms(host, atdb, f"scaled {SIZES} a_by=row b_by=row")[0] == {FASTEST}
    for other in ("", "a_by=1x128 b_by=1x128", "a_by=row b_by=row scales_offset=4"):
        assert FASTEST not in algorithms(host, atdb, f"scaled {SIZES} {other}")[0]


@pytest.mark.parametrize(
    ("flags", "fault", "why"),
    [
        (ROW, "first-scale", "element"),
        (BLOCKS, "first-scale", "element"),
        (BLOCKS, "drops-tail", "element"),
        (BLOCKS, "last-row-slightly", "element"),
        (FP8_OUT, "unscaled-output", "element"),
        (FP8_OUT, "drops-tail", "element"),
        (FP8_OUT, "last-column", "element"),
        (FP8_OUT, "skips-one", "unwritten"),
        (FP8_OUT, "past-output", "outside the output"),
        (FP8_OUT, "scaled-amax", "the amax is"),
        (FP8_OUT, "stale-amax", "the amax is"),
    ],
)
def test_a_faulty_kernel_is_rejected(host, flags, fault, why):
    atdb = commands(host, STANDIN_FAULT=fault)
    atdb("tune", *FLAGS, *flags)
    assert why in atdb("explain", *FLAGS, *flags).out
    found = json.loads(atdb("lookup", "--json", *FLAGS, *flags).out)
    assert found["hit"] and f"algorithm={FASTEST} " not in found["recipe"]


@pytest.mark.parametrize(
    "flags",
    [
        ("--scaled",),
        ROW,
        BLOCKS,
        FP8_OUT,
        (*FP8_OUT, "--epilogue", "bias", "--c-dtype", "fp16"),
        ("--b-dtype", "fp8_e5m2", "--out-dtype", "fp8_e5m2", "--amax"),
    ],
)
def test_an_audit_tells_a_sound_pick_from_a_wrong_one(host, flags):
    commands(host)("audit", *FLAGS, *flags)
    faulty = commands(host, STANDIN_FAULT="first:drops-tail")
    assert faulty("audit", *FLAGS, *flags, status=1).out.startswith("wrong")


@pytest.mark.parametrize(
    ("options", "step"), [("a_by=row b_by=row", 3), ("a_by=128x128 b_by=1x128", 4)]
)
def test_changing_tokens_are_served_by_a_range(host, options, step):
    atdb = commands(host)
    job = f"scaled m=16 k=144 {options} vary=n by={step} sizes=6 repeat=2"
    atdb("run", "--", JOB, job + " n=12")
    atdb("tune", "--misses")
    steered, summary = algorithms(host, atdb, job + " n=16")
    assert steered == {FASTEST} and not summary["misses"]
