"""Real PyTorch and Triton under `atdb run`. `make test-frameworks` names the Pythons."""

import os
from collections import Counter

import pytest
from containers import listed
from frameworks import seconds_to_build, stored_artifacts

from support import STANDIN


@pytest.fixture
def idle_gpu(host):
    """A folder with the stand-in's driver alone. A timing is shared only from an idle GPU."""
    folder = host.new_folder()
    for name in ("libcuda.so.1", "libnvidia-ml.so.1", "libstandin.so"):
        (folder / name).symlink_to(STANDIN / name)
    return folder


def test_graphs_are_compiled_once(job):
    first, second = (job("compiled_job.py", 8) for _ in range(2))
    assert (first.result["compiled"], second.result["compiled"]) == (2, 0)
    assert second.result["values"] == first.result["values"]
    labels = Counter(label for label, _ in stored_artifacts(job.daemon))
    assert (
        second.summary["artifacts_restored"] == first.summary["artifacts_saved"] == labels.total()
    )
    del labels["trial"]  # one for each instruction set that this processor has
    assert labels == {"autograd": 1, "graph": 2, "kernel.so": 2}


def test_no_depth_of_call_makes_a_compiler_map_memory_over_and_over(job):
    result = job("deep_job.py").result
    assert set(result["faults"]) == {"triton", "forward", "backward"}
    assert max(result["faults"].values()) < result["calls"] / 2


def test_graphs_of_max_autotune_are_compiled_once(job, idle_gpu):
    first, second = (
        job("compiled_job.py", "max-autotune", 8, LD_LIBRARY_PATH=idle_gpu).result for _ in range(2)
    )
    assert (first["compiled"], second["compiled"]) == (2, 0)
    assert second["values"] == first["values"]


@pytest.mark.parametrize(("when", "seconds"), [("running", 7), ("compiling", 0)])
def test_tuning_while_compiling_is_the_graphs_time(job, idle_gpu, when, seconds):
    job("descending_job.py", 128, when, LD_LIBRARY_PATH=idle_gpu)
    assert seconds_to_build(job.daemon) == pytest.approx(seconds, abs=1)


def test_dynamic_graphs_serve_other_data_in_every_variant(job):
    first = job("compiled_job.py", "dynamic", "guarded", 8, 40)
    second = job("compiled_job.py", "dynamic", "guarded", 50, 9)
    assert (first.result["traced"], first.result["compiled"]) == (2, 4)
    assert (second.result["traced"], second.result["compiled"]) == (0, 0)


def test_a_variant_that_does_not_fit_counts_as_no_saving(job):
    job("compiled_job.py", "dynamic", "guarded", "no-loops", 8)
    other = job("compiled_job.py", "dynamic", "guarded", "no-loops", 40)
    assert other.result["compiled"] == 2
    assert (other.summary["artifacts_restored"], other.summary["startup_seconds_saved"]) == (0, 0)


def test_an_edit_of_a_custom_operator_takes_effect_in_a_new_container(job):
    def run(*words):
        return job("custom_operator_job.py", *words).result

    assert run(2, "float32") == {"total": 12, "slope": 2, "compiled": 2}
    assert run(2, "float32") == {"total": 12, "slope": 2, "compiled": 0}
    assert run(3, "float32") == {"total": 12, "slope": 3, "compiled": 1}
    assert run(3, "float64")["total"] == 12


def test_a_job_that_extends_inductor_neither_gives_nor_takes_graphs(job):
    assert job("extending_job.py", "pattern", noted=True).result == [7, 1]
    assert job("extending_job.py", "none").result == [1.14, 1]
    for way in ("pattern", "lowering", "decomposition", "patch"):
        assert job("extending_job.py", way, noted=True).result == [7, 1]
    assert job("extending_job.py", "none").result == [1.14, 0]


@pytest.mark.parametrize(
    ("setting", "compiled"),
    [
        ((), 0),
        (("_functorch.config._sync_decision_cross_ranks",), 1),
        (("_inductor.config.aten_distributed_optimizations.enable_overlap_scheduling",), 1),
    ],
)
def test_ranks_that_compile_together_restore_no_graph(job, setting, compiled):
    runs = [job("rank_job.py", *setting, noted=bool(setting)).result for _ in range(2)]
    assert runs == [1, compiled]


def test_warm_local_cache_stays_warm_and_is_shared(job, host):
    warm = {"TORCHINDUCTOR_CACHE_DIR": host.new_folder()}
    job("compiled_job.py", 8, "no-loops", steered=False, **warm)
    assert job("compiled_job.py", 8, "no-loops", **warm).result["compiled"] == 0
    assert job("compiled_job.py", 8, "no-loops").result["compiled"] == 1  # the backward graph


def test_what_we_leave_in_pytorchs_folder_asks_for_no_redis(job, host):
    path = host.new_folder() / "kernel.pickle"
    for steered in (True, False, True):
        assert job("pickling_job.py", path, steered=steered).result == {"remote": steered}


def test_coordinate_descent_ends_where_it_did_in_the_first_job(job, idle_gpu):
    def descend(fastest, **how):
        return job("descending_job.py", fastest, LD_LIBRARY_PATH=idle_gpu, **how).result

    assert descend(512) == {"block": 512, "final": True, "timed": True}
    assert descend(32) == {"block": 512, "final": True, "timed": False}
    assert descend(32, steered=False)["block"] == 32


@pytest.mark.parametrize("setting", ["FX_GRAPH_REMOTE_CACHE", "FX_GRAPH_CACHE"])
def test_cache_that_the_user_turned_off_stays_off(job, setting):
    job("compiled_job.py", 8, **{f"TORCHINDUCTOR_{setting}": 0})
    assert not listed(job.daemon)


def test_triton_compiles_and_times_once(job):
    first = job("triton_job.py").result
    second = job("triton_job.py", CC="/no/such/compiler").result
    assert (first["compiled"], first["timed"], first["size"]) == (1, 3, 64)
    assert second == {**first, "compiled": 0, "timed": 0}


@pytest.mark.parametrize(("way", "stages_at_last"), [("given", 4), ("derived", 2)])
def test_a_stored_winner_that_cannot_launch_is_timed_anew(job, way, stages_at_last):
    results = [job("sized_triton_job.py", way, width).result for width in (64, 256, 256, 64)]
    assert [result["timed"] for result in results] == [True, True, False, False]
    assert [result["stages"] for result in results] == [4, 2, 2, stages_at_last]


def test_compiling_while_autotuning_counts_once(job, idle_gpu):
    job("triton_job.py", "compile-each", LD_LIBRARY_PATH=idle_gpu)
    claims = {(label, "buildMs" in artifact) for label, artifact in stored_artifacts(job.daemon)}
    assert {claim for claim in claims if "fill" in claim[0]} == {
        ("fill.json", False),
        ("fill.autotune", True),
    }


def test_looking_for_a_timing_is_no_part_of_the_time_that_it_saves(job, idle_gpu):
    job("triton_job.py", "slow-key", LD_LIBRARY_PATH=idle_gpu)
    timing = dict(stored_artifacts(job.daemon))["fill.autotune"]
    assert int(timing.get("buildMs", 0)) < 3000


def test_tritons_ranks_compile_once_and_all_time(job):
    three = 'for rank in 1 2 3; do TRITON_CACHE_DIR=$HOME/$rank "$@" & done; wait'
    lines = job("triton_job.py", before=("sh", "-c", three, "sh")).out
    assert lines.count('"compiled": 1') == 1 and lines.count('"timed": 3') == 3


def test_a_rank_that_fails_to_compile_holds_up_no_other(job, host):
    both = 'for rank in 0 1; do RANK=$rank "$@" & done; wait'
    ran = job("failing_triton_job.py", host.new_folder(), before=("sh", "-c", both, "sh"))
    assert [float(waited_s) < 45 for waited_s in ran.out.split()] == [True, True]


@pytest.mark.parametrize("share", [0, 0.9])
def test_a_damaged_binary_in_tritons_folder_is_not_shared(job, host, share):
    folder = host.new_folder()
    good = job("triton_job.py", steered=False, TRITON_CACHE_DIR=folder).result
    for path in [*folder.rglob("*.cubin"), *folder.rglob("launcher*.so")]:
        os.truncate(path, int(share * path.stat().st_size) if path.suffix == ".cubin" else 0)
    job("triton_job.py", TRITON_CACHE_DIR=folder)
    assert job("triton_job.py", CC="/no/such/compiler").result["cubin"] == good["cubin"]


def test_a_recording_has_the_timings_that_tritons_folder_had(job, host):
    warm, recording = {"TRITON_CACHE_DIR": host.new_folder()}, host.new_folder() / "job.atdb"
    job("triton_job.py", "own-cache", **warm)
    job("triton_job.py", "own-cache", flags=("--record", recording), **warm)
    replay = job("triton_job.py", "own-cache", flags=("--map", recording)).result
    assert (replay["compiled"], replay["timed"]) == (0, 0)


def test_tritons_folder_gets_timings_only_if_the_job_asks(job, host):
    for words, count in ((), 0), (("own-cache",), 1):
        folder = host.new_folder()
        job("triton_job.py", *words, TRITON_CACHE_DIR=folder)
        assert len(list(folder.rglob("*.autotune.json"))) == count


def test_tritons_settings_stand(job):
    own = {
        "TRITON_CACHE_AUTOTUNING": 0,
        "TRITON_CACHE_MANAGER": "triton.runtime.cache:FileCacheManager",
    }
    job("triton_job.py", **own)
    assert not listed(job.daemon)
