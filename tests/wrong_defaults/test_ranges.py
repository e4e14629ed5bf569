"""A range that finds the library's pick wrong says so, and keeps jobs from it."""

import json

import pytest
from containers import ATDB, JOB, listed
from faulty import CLASSIC, DETERMINISTIC, ENGINE, RANGE, SPLITS, Site

SIZE = "gemm m=16 n=33 k=200"


@pytest.mark.parametrize("fault", [SPLITS, CLASSIC])
def test_no_job_gets_the_wrong_pick_at_a_size_never_seen(host, fault):
    site = Site(host, fault)
    site.run(SIZE, status=1)
    assert "WRONG DEFAULT" in site.atdb("tune", *RANGE).out
    [problem] = site.wrong()
    assert "[8:64]" in problem["subject"] and "at bf16 NN 16x" in problem["detail"]
    assert "WRONG DEFAULT" in site.atdb("explain", problem["hash"]).out
    for step in (SIZE, SIZE + " workspace=1024"):
        for mode in ({}, DETERMINISTIC, {"VLLM_BATCH_INVARIANT": "1"}):
            assert site.run(step, **mode).summary["wrong_defaults"] == 1

    size = [33 if word == "8:64" else word for word in RANGE[:-2]]
    served = set()
    while (answer := site.atdb("lookup", "--json", *size).result)["hit"]:
        assert "library" not in answer["recipe"] and answer["recipe"] not in served
        served.add(answer["recipe"])
        site.atdb("deny", answer["recipe"])
    assert served
    site.run(SIZE)
    site.atdb("delete", problem["hash"])
    assert site.wrong() == []


def test_a_pick_that_is_wrong_only_at_an_end_of_a_piece_is_found(host):
    site = Site(host, SPLITS | {"STANDIN_DROPS_ONLY_AT_N": "64"})
    assert "WRONG DEFAULT" in site.atdb("tune", *RANGE).out
    site.run("gemm m=16 n=64 k=200", **DETERMINISTIC)


def test_a_range_of_convolutions_does_the_same(host):
    site, recorder = Site(host, ENGINE), Site(host, {})
    recorder.run("conv size=4 vary=size sizes=8")
    misses = host.new_folder() / "misses.jsonl"
    misses.write_text(recorder.atdb("misses", "--json").out)
    assert "WRONG DEFAULT" in site.atdb("tune", misses, "--effort", "quick").out
    assert site.run("conv size=6").summary["wrong_defaults"] == 1


def test_a_right_range_leaves_a_deterministic_job_alone(host):
    site = Site(host, {})
    before = site.run(SIZE, **DETERMINISTIC)
    site.atdb("tune", *RANGE)
    after = site.run(SIZE, **DETERMINISTIC)
    assert (after.out, after.summary) == (before.out, before.summary)


def test_sizes_whose_defaults_are_wrong_still_become_a_range(host):
    site = Site(host, SPLITS)
    each = "; ".join(f"{JOB} 'gemm m=16 k=200 n={n}'" for n in (9, 11, 14, 17, 21, 23, 26, 30))
    ran = site.atdb("run", "--tune", "--", "sh", "-c", each + "; true")
    assert len(listed(site.daemon, "--kind", "range")) == 1
    assert ran.err.count("wrong results for one or more sizes of bf16 NN 16x[") == 1
    site.run(SIZE)


@pytest.mark.parametrize("sizes", ["1:31:2", "1:32"])
def test_a_range_that_the_library_cannot_run_is_not_stored(host, sizes):
    site = Site(host, {})
    scales = ("--a-scaling", "block_128x128", "--b-scaling", "block_1x128", "--out-of-place")
    types = ("--dtype", "fp8_e4m3", "--out-dtype", "bf16", "--transa", "T")
    ran = site.atdb("tune", "--m", 64, "--k", 128, "--n", sizes, *types, *scales, status=1)
    assert "give the range that step" in ran.err and not listed(site.daemon)


def test_a_size_of_a_banned_range_is_said_to_be_banned(host):
    site = Site(host, {})
    site.atdb("tune", *RANGE)
    for algorithm in (0, 6, 66, 71):
        site.atdb("deny", f"algorithm={algorithm}", "--whole")
    size = [33 if word == "8:64" else word for word in RANGE[:-2]]
    for command in ("lookup", "explain"):
        assert site.atdb(command, "--json", *size).result["miss"] == "banned"


def test_a_diff_sees_a_range_get_slower(host):
    site, earlier = Site(host, {}), host.new_folder() / "earlier.atdb"
    site.atdb("tune", *RANGE)
    site.atdb("export", earlier)
    site.atdb("diff", earlier, "--strict")
    site.atdb("deny", "algorithm=71", "--whole")
    site.atdb("tune", *RANGE, "--again")
    lines = site.atdb("diff", earlier, "--strict", "--json", status=1).out.splitlines()
    [line] = [line for line in map(json.loads, lines) if line["kind"] == "range"]
    assert (line["change"], line["winner_changed"]) == ("slower", True)


def test_a_narrower_range_does_not_hide_a_finding(host):
    site, path = Site(host, SPLITS | {"STANDIN_DROPS_ONLY_AT_N": "61"}), host.folder / "all.atdb"
    wide, narrow = (
        [sizes if word == "8:64" else word for word in RANGE] for sizes in ("8:61", "40:90")
    )
    assert "WRONG DEFAULT" in site.atdb("tune", *wide).out
    assert "WRONG DEFAULT" not in site.atdb("tune", *narrow).out
    site.atdb("export", path)
    step = "gemm m=16 n=61 k=200"
    for mode in ({}, DETERMINISTIC):
        assert site.run(step, **mode).summary["wrong_defaults"] == 1
    frozen = host.call(ATDB, "run", "--json", "--map", path, "--", JOB, step, **site.fault)
    assert frozen.summary["wrong_defaults"] == 1
    size = [61 if word == "8:64" else word for word in RANGE[:-2]]
    assert site.atdb("lookup", "--json", *size).result["range"] == site.wrong()[0]["hash"]


def tune(site, *, n, k=200):
    return site.atdb("tune", "--m", 16, "--n", n, "--k", k, "--dtype", "bf16", "--effort", "quick")


def test_a_finding_elsewhere_in_a_narrower_range_does_not_hide_this_one(host):
    site = Site(host, SPLITS | {"STANDIN_DROPS_ONLY_AT_N": "150"})
    tune(site, n="2:150")
    [wide] = site.wrong()
    site.fault = SPLITS | {"STANDIN_DROPS_ONLY_AT_N": "8"}
    local = ("--m", 16, "--n", "8:150", "--k", 200, "--dtype", "bf16", "--effort", "quick")
    assert "WRONG DEFAULT" in site.atdb("tune", "--local", *local).out
    site.fault = SPLITS | {"STANDIN_DROPS_ONLY_AT_N": "150"}
    for mode in ({}, DETERMINISTIC):
        found = site.run("gemm m=16 n=150 k=200", **mode).summary["wrong_default_problems"]
        assert wide["hash"] in [problem["hash"] for problem in found]
    size = ("--m", 16, "--n", 150, "--k", 200, "--dtype", "bf16")
    assert site.atdb("lookup", "--json", *size).result["range"] == wide["hash"]


@pytest.mark.parametrize("lengths", ["196:204", "200:208"])
def test_a_deterministic_job_heeds_a_finding_at_its_length_alone(host, lengths):
    site, other = Site(host, SPLITS), "gemm m=16 n=8 k=202"
    before = site.run(other, **DETERMINISTIC).out
    assert "WRONG DEFAULT" in tune(site, n=8, k=lengths).out
    assert site.run("gemm m=16 n=8 k=200", **DETERMINISTIC).summary["wrong_defaults"] == 1
    after = site.run(other, **DETERMINISTIC)
    assert (after.out, after.summary["wrong_defaults"]) == (before, 0)


def test_a_result_without_the_finding_does_not_hide_it_from_a_deterministic_job(host):
    site, unaware, path = Site(host, SPLITS), Site(host, {}), host.folder / "base.atdb"
    tune(site, n="8:64")
    tune(unaware, n=33)
    unaware.atdb("export", path)
    ran = site.run(SIZE, flags=("--json", "--base-map", path), **DETERMINISTIC)
    assert ran.summary["wrong_defaults"] == 1


ONLY_AT_37 = SPLITS | {"STANDIN_DROPS_ONLY_AT_N": "37", "STANDIN_SPLITS_WIN": "9999"}
SIZE_37 = ("--m", 16, "--n", 37, "--k", 200, "--dtype", "bf16")


@pytest.mark.parametrize("range_is_in_map", [True, False])
def test_a_result_wins_over_a_range_from_another_source(host, range_is_in_map):
    ranged, exact, path = Site(host, ONLY_AT_37), Site(host, ONLY_AT_37), host.folder / "base.atdb"
    assert "WRONG DEFAULT" not in tune(ranged, n="8:64").out
    exact.atdb("audit", *SIZE_37, status=1)
    in_map, live = (ranged, exact) if range_is_in_map else (exact, ranged)
    in_map.atdb("export", path)
    ran = live.run("gemm m=16 n=37 k=200", flags=("--json", "--base-map", path))
    assert ran.summary["wrong_defaults"] == 1


def test_a_banned_result_does_not_fall_to_a_range(host):
    site = Site(host, ONLY_AT_37)
    site.atdb("audit", *SIZE_37, status=1)
    while (answer := site.atdb("lookup", "--json", *SIZE_37).result)["hit"]:
        site.atdb("deny", answer["recipe"])
    tune(site, n="8:64")
    assert site.run("gemm m=16 n=37 k=200").summary["wrong_defaults"] == 1
    for command in ("lookup", "explain"):
        assert site.atdb(command, "--json", *SIZE_37).result["miss"] == "banned"
    site.atdb("tune", "--misses", "--effort", "quick")
    assert site.atdb("lookup", "--json", *SIZE_37).result["hit"]


def test_a_banned_range_gives_way_to_a_wider_one(host):
    site, step = Site(host, {}), "gemm m=16 k=200 n=17 vary=n sizes=10 repeat=2"
    tune(site, n="16:32")
    for algorithm in (66, 71):
        site.atdb("deny", f"algorithm={algorithm}", "--whole")
    assert site.run(step).summary["misses"] == 10
    site.atdb("tune", "--misses", "--effort", "quick")
    assert site.run(step).summary["calls_missed"] == 0
    assert not site.atdb("misses", "--json").out
