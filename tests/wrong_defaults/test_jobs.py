"""A job never gets a pick of the library's that is known to be wrong, or is banned."""

import json

import pytest
from containers import ATDB, JOB, listed
from faulty import (
    CLASSIC,
    CONV,
    DETERMINISTIC,
    ENGINE,
    FLAGS,
    GEMM,
    LINEAR,
    SPLITS,
    Site,
    launches_in,
)

from support import STANDIN

CASES = [(SPLITS, GEMM), (SPLITS, LINEAR), (CLASSIC, GEMM), (ENGINE, CONV)]
CASES += [(CLASSIC, GEMM + " workspace=-1"), (SPLITS, GEMM + " batch=2 type=fp16")]
MODES = [{}, DETERMINISTIC]
ATTENTION = "attention heads=2 length=2 width=4 keys=8"


def launches(site, *steps, **more):
    log = site.host.new_folder() / "log"
    site.run(*steps, STANDIN_LOG=log, **more)
    return launches_in(log)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("fault", "step"), CASES)
def test_a_job_is_right_once_its_misses_are_checked(host, fault, step, mode):
    site = Site(host, fault)
    assert site.run(step, status=1, **mode).summary["wrong_defaults"] == 0
    assert "WRONG DEFAULT" in site.atdb("tune", "--misses").err
    summary = site.run(step, **mode).summary
    assert summary["wrong_defaults"] == 1 and summary["wrong_default_problems"][0]["replaced"]


def test_an_idle_daemon_checks_one_offs_and_tunes_only_the_wrong_one(host):
    site = Site(host, SPLITS, idle_tuning="on")
    site.atdb("tune", "--m", 64, "--n", 32, "--k", 48, "--dtype", "bf16")
    site.run("gemm repeat=20", "linear m=24 n=16 k=32", GEMM, status=1)
    site.await_checks(2)
    assert len(listed(site.daemon, "--kind", "gemm")) == 2
    assert json.loads(site.atdb("misses", "--json").out)["problem"]["m"] == 24
    site.run(GEMM)


def test_checks_go_before_tuning_and_are_not_repeated(host):
    site = Site(host, SPLITS)
    site.run("gemm repeat=20", "linear m=24 n=16 k=32", GEMM, status=1)
    site.atdb("tune", "--misses")
    log = site.daemon.log.read_text()
    assert log.index("gives wrong results") < log.index("tuned bf16 NN 64x32x48")
    site.run("linear m=24 n=16 k=32", **DETERMINISTIC)
    site.atdb("tune", "--misses", "--effort", "quick")
    site.await_checks(3)


def test_another_workspace_is_checked_anew(host):
    site = Site(host, SPLITS)
    site.run(LINEAR + " workspace=0", **DETERMINISTIC)
    assert "WRONG" not in site.atdb("tune", "--misses").err
    site.run(LINEAR + " workspace=4096", status=1, **DETERMINISTIC)
    assert "WRONG" in site.atdb("tune", "--misses").err
    site.run(LINEAR + " workspace=4096", **DETERMINISTIC)


@pytest.mark.parametrize("local", [("tune", "--local", "--misses"), ()])
def test_a_worker_beside_the_job_checks_too(host, local):
    site = Site(host, SPLITS)
    ran = site.run(GEMM, flags=() if local else ("--tune",), status=1, **DETERMINISTIC)
    assert "WRONG DEFAULT" in (site.atdb(*local) if local else ran).err
    site.run(GEMM, **DETERMINISTIC)


def store_range_without_gain(site, *problem):
    """On the stand-in, tuning always gains."""
    other = Site(site.host, {})
    other.atdb("tune", *problem, "--effort", "quick")
    exported = other.atdb("export", "--format", "json", "--kind", "range", "-").out
    record = json.loads(exported.splitlines()[-1])
    for piece in record["range"]["pieces"]:
        piece["result"]["candidates"] = piece["verified"] = []
    path = site.host.new_folder() / "range.jsonl"
    path.write_text(json.dumps(record))
    site.atdb("import", path)


@pytest.mark.parametrize("flags", [(), ("--tune",)])
@pytest.mark.parametrize("fault", [SPLITS, CLASSIC])
def test_a_size_that_its_range_leaves_to_the_library_is_checked(host, fault, flags):
    site = Site(host, fault | {"STANDIN_DROPS_ONLY_AT_N": "13"})
    store_range_without_gain(site, "--m", 16, "--n", "8:64", "--k", 200, "--dtype", "bf16")
    job = "gemm m=16 n=11 k=200 vary=n sizes=3"
    ran = site.run(job, flags=flags, status=1)
    assert "1 range served changing sizes; 3 of 3 calls hit" in ran.err
    assert "16x13x200" in (ran if "--tune" in flags else site.atdb("tune", "--misses")).err
    assert site.run(job).summary["wrong_defaults"] == 1
    assert len(listed(site.daemon, "--kind", "gemm")) == 1


def test_a_convolution_that_its_range_leaves_to_the_library_is_checked(host):
    site, recorder = Site(host, ENGINE), Site(host, {})
    recorder.run("conv size=4 vary=size sizes=8")
    misses = host.new_folder() / "misses.jsonl"
    misses.write_text(recorder.atdb("misses", "--json").out)
    store_range_without_gain(site, misses)
    assert site.run("conv size=6", status=1).summary["ranges"] == 1
    assert "WRONG DEFAULT" in site.atdb("tune", "--misses").err
    site.run("conv size=6")


def test_a_deterministic_jobs_problems_are_checked_but_not_tuned(host):
    site = Site(host, SPLITS)
    summary = site.run("gemm repeat=20", CONV, **DETERMINISTIC).summary
    assert summary["misses"] == 0 and summary["next"].startswith("atdb tune --misses")
    assert "no misses" in site.atdb("tune", "--misses").out
    site.await_checks(2)
    assert not listed(site.daemon, "--kind", "gemm,conv")


@pytest.mark.parametrize(("fault", "step"), CASES[:4])
def test_a_deterministic_jobs_replacement_outlasts_retuning(host, fault, step):
    site = Site(host, fault)
    site.run(step, status=1)
    problem = site.host.new_folder() / "misses.jsonl"
    problem.write_text(site.atdb("misses", "--json").out)
    site.atdb("tune", "--misses")
    first = launches(site, step, **DETERMINISTIC)
    site.atdb("tune", "--again", problem)
    assert launches(site, step, **DETERMINISTIC) == first != launches(site, step)


def test_a_guarantee_keeps_a_pick_that_is_right_for_its_own_call(host):
    site = Site(host, CLASSIC)
    site.run(GEMM, status=1)
    site.atdb("tune", "--misses")
    summary = site.run(LINEAR + " bias=0", **DETERMINISTIC).summary
    assert (summary["wrong_defaults"], summary["left_stock"]) == (0, {"determinism": 1})


def test_a_call_that_nobody_checked_is_not_trusted_where_others_are_wrong(host):
    site = Site(host, CLASSIC)
    site.run(GEMM, status=1)
    site.atdb("tune", "--misses")
    assert site.run(GEMM + " workspace=1024", **DETERMINISTIC).summary["wrong_defaults"] == 1


@pytest.mark.parametrize("where", [(), ("--local",)])
def test_an_unusual_call_that_was_found_right_keeps_its_kernel(host, where):
    site, step = Site(host, SPLITS), LINEAR + " workspace=0"
    before = launches(site, step, **DETERMINISTIC)
    site.run(LINEAR, status=1)
    missed = site.atdb("misses", "--json").out
    assert "WRONG DEFAULT" in site.atdb("tune", "--misses").err
    assert launches(site, step, **DETERMINISTIC) == before
    site.atdb("misses", "--clear")
    problem = site.host.new_folder() / "problem.jsonl"
    problem.write_text(missed)
    site.atdb("tune", "--again", *where, problem)
    assert site.run(step, **DETERMINISTIC).summary["left_stock"] == {"determinism": 1}


def test_a_refused_winner_does_not_lead_back_to_the_wrong_pick(host):
    site = Site(host, SPLITS)
    site.run(GEMM, status=1)
    site.atdb("audit", "--misses", status=1)
    site.atdb("tune", "--again", "--m", 16, "--n", 8, "--k", 200, "--dtype", "bf16")
    summary = site.run(GEMM, STANDIN_FAULT="refused").summary
    assert summary["fallbacks_by_reason"] == {"refused": 1}


def test_banning_every_candidate_does_not_lead_back_to_the_wrong_pick(host):
    site = Site(host, CLASSIC)
    site.run(GEMM, status=1)
    site.atdb("tune", "--misses")
    while (row := listed(site.daemon, "--kind", "gemm")[0]).get("time_ns"):
        site.atdb("deny", row["hash"])
    assert site.run(GEMM).summary["misses_by_reason"] == {"banned": 1}


def test_a_result_keeps_a_right_candidate_that_needs_no_memory(host):
    site = Site(host, {"STANDIN_FAULT": "first:wrong"})
    problem = ("--m", 61, "--n", 64, "--k", 256, "--dtype", "bf16")
    site.atdb("tune", *problem)
    site.atdb("lookup", "--strict", "--workspace", 0, "--scratch", 0, *problem)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("step", "ban", "launch"),
    [
        (GEMM, "algorithm=6", "algo=6 "),
        (LINEAR, "algorithm=6", "algo=6 "),
        (CONV, "engine=1", "engine=1"),
    ],
)
def test_a_banned_pick_does_not_run_an_untuned_problem(host, step, ban, launch, mode):
    site = Site(host, {})
    assert launch in launches(site, step, **mode)[-1]
    site.atdb("deny", ban, "--whole")
    recording = host.new_folder() / "job.atdb"
    for flags in ((), ("--record", recording), ("--record", recording), ("--map", recording)):
        ran = launches(site, step, flags=flags, **mode)
        assert ran and not any(launch in line for line in ran)
    site.atdb("deny", "--lift", ban, "--whole")
    assert launch in launches(site, step, **mode)[-1]


@pytest.mark.parametrize("mode", MODES)
def test_a_banned_pick_does_not_run_attention(host, mode):
    site = Site(host, {})
    [first_pick] = set(launches(site, ATTENTION, **mode))
    [plan] = listed(site.daemon, "--kind", "plan")
    site.atdb("deny", plan["hash"])
    recording = host.new_folder() / "job.atdb"
    for flags in ((), ("--record", recording), ("--map", recording)):
        ran = launches(site, ATTENTION, flags=flags, **mode)
        assert ran and first_pick not in ran
    summary = site.run(ATTENTION, **mode).summary
    assert summary["warnings"] == [] and summary["fallbacks_by_reason"] == {"banned_plan": 1}
    assert "pick is banned" in site.run(ATTENTION, flags=("--strict",), status=3, **mode).err


def test_attention_whose_pick_is_banned_still_learns_to_leave_cudnn(host):
    site = Site(host, {})
    site.atdb("deny", "engine=8", "k24=6")
    step = f"sdpa path={STANDIN}/libtorch_cuda.so heads=3 vary=length sizes=12 by=8"
    assert [site.run(step).summary["attention_diverted"] for _ in range(2)] == [0, 12]


@pytest.mark.parametrize(
    ("step", "bans"), [(GEMM, (0, 6, 66, 71)), (CONV, range(9)), (ATTENTION, (8,))]
)
def test_a_job_runs_even_if_everything_is_banned_and_is_told(host, step, bans):
    site = Site(host, {})
    for number in bans:
        site.atdb("deny", f"{'algorithm' if step == GEMM else 'engine'}={number}", "--whole")
    assert launches(site, step)
    summary = site.run(step).summary
    [warning] = summary["warnings"]
    assert "a banned or wrong kernel ran" in warning and summary["plans_saved"] == 0


def test_it_is_said_in_a_quiet_run_the_log_and_the_metrics(host):
    site = Site(host, SPLITS)
    site.run(GEMM, status=1)
    site.atdb("tune", "--misses")
    [line] = site.run(GEMM, flags=("--quiet",)).err.splitlines()
    metrics = site.get("/metrics")
    assert "atdb_wrong_defaults 1\n" in metrics
    for text in (line, site.daemon.log.read_text(), metrics):
        assert "16x8x200" in text and "inputs, element" in text and "were affected" in text
    assert site.run("gemm", flags=("--quiet",)).err == ""


def test_it_travels_in_a_map_and_goes_with_its_record(host):
    site, other = Site(host, SPLITS), Site(host, SPLITS)
    site.run(GEMM, status=1)
    site.atdb("tune", "--misses")
    path = host.new_folder() / "all.atdb"
    site.atdb("export", path)
    assert "WRONG DEFAULT" in host.call(ATDB, "run", "--map", path, "--", JOB, GEMM, **SPLITS).err
    other.atdb("import", path)
    [problem] = other.wrong()
    assert "WRONG DEFAULT" in other.atdb("explain", problem["hash"]).out
    other.atdb("delete", problem["hash"])
    assert other.wrong() == [] and "atdb_wrong_defaults 0\n" in other.get("/metrics")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("tunings", [1, 3])
def test_a_result_that_lacks_the_finding_does_not_replace_it(host, tunings, order):
    unaware, aware, site = Site(host, {}), Site(host, CLASSIC), Site(host, CLASSIC)
    aware.run(GEMM, status=1)
    unaware.run(GEMM)
    unaware.atdb("tune", "--misses")
    for _ in range(tunings - 1):
        unaware.atdb("tune", "--again", *FLAGS, "--k", 200)
    [lacking] = listed(unaware.daemon)
    assert int(lacking.get("generation", 0)) == tunings - 1
    aware.atdb("tune", "--misses")
    maps = [host.new_folder() / "all.atdb" for _ in range(2)]
    unaware.atdb("export", maps[0])
    aware.atdb("export", maps[1])
    for path in maps[::order]:
        site.atdb("import", path)
    assert site.run(GEMM, **DETERMINISTIC).summary["wrong_defaults"] == 1
    [problem] = site.wrong()
    site.atdb("delete", problem["hash"])
    site.atdb("import", maps[0])
    assert not listed(site.daemon)


def test_recording_again_drops_a_ban_that_was_lifted(host):
    site, path = Site(host, {}), host.folder / "job.atdb"
    site.run(GEMM, flags=("--tune",))
    site.atdb("deny", "algorithm=71", "--whole")
    banned = site.run(GEMM, flags=("--json", "--record", path)).summary["digest"]
    site.atdb("deny", "algorithm=71", "--whole", "--lift")
    lifted = site.run(GEMM, flags=("--json", "--record", path)).summary["digest"]
    assert host.steps([GEMM], "--json", "--map", path).summary["digest"] == lifted != banned


@pytest.mark.parametrize("mode", MODES)
def test_a_job_that_tries_several_suggestions_is_given_no_wrong_one(host, mode):
    site = Site(host, SPLITS)
    site.run(LINEAR + " results=2", status=1, **mode)
    site.atdb("tune", "--misses")
    site.run(LINEAR + " results=2", **mode)


def test_the_summary_does_not_vouch_for_calls_that_are_not_modelled(host):
    site = Site(host, SPLITS)
    site.atdb("audit", *FLAGS, "--k", 200, status=1)
    assert "may still be affected" not in site.run(GEMM, flags=("--quiet",)).err
    ran = site.run(GEMM, GEMM + " math=2", flags=("--quiet",), status=1)
    assert "may still be affected through 1 call" in ran.err


def test_pruning_leaves_a_finding_and_deleting_says_that_it_takes_one(host):
    site = Site(host, SPLITS)
    site.atdb("audit", *FLAGS, "--k", 200, status=1)
    site.atdb("tune", *FLAGS, "--k", 48)
    pruned = site.atdb("prune", "--cublaslt", "13.1.0")
    assert "Deleted 1 record" in pruned.out and "leaves 1 result with a wrong" in pruned.err
    site.run(GEMM)
    assert "covers 1 result with a wrong" in site.atdb("delete", "--cublaslt", "13.1.0").err
    site.run(GEMM, status=1)
