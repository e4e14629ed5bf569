"""A job never gets a graph that PyTorch's key cannot tell from its own."""


def test_a_rank_gets_its_own_shard(job):
    assert [job("sharded_job.py", rank).result for rank in (0, 1)] == [[0, 1], [2, 3]]


def test_a_job_gets_what_its_own_settings_ask_for(job):
    def run(setting, **variables):
        result = job("switching_job.py", setting, **variables).result
        return (*result["dtypes"], result["flash"], result["traced"])

    assert run("none") == ("float32", "float32", True, 1)
    assert run("plain-attention") == ("float32", "float32", False, 1)
    assert run("none", TORCH_CUDNN_SDPA_AVOID_RECOMPILE=1) == ("float32", "float32", True, 1)
    assert run("doubles") == ("float32", "float64", True, 1)
    assert run("bf16") == ("bfloat16", "float32", True, 1)
    assert run("fp16") == ("float16", "float32", True, 1)
    assert run("bf16") == ("bfloat16", "float32", True, 0)
    assert run("plain-attention") == ("float32", "float32", False, 0)


def test_a_graph_is_not_stored_under_the_settings_of_a_later_one(job):
    job("switching_job.py", "bf16", "fp16")
    assert job("switching_job.py", "fp16").result["dtypes"][0] == "float16"


def test_a_stale_graph_in_pytorchs_folder_does_not_spread(job, host):
    warm = {"TORCHINDUCTOR_CACHE_DIR": host.new_folder(), "NO_LOOPS": 1}
    job("switching_job.py", "none", steered=False, **warm)
    job("switching_job.py", "plain-attention", **warm)
    assert not job("switching_job.py", "plain-attention", NO_LOOPS=1).result["flash"]


def test_a_job_that_patches_an_operator_neither_gives_nor_takes_traces(job):
    for traced in (1, 0):
        for way in ("function", "allowed", "method"):
            assert job("patching_job.py", way).result[0] == 1
        assert job("patching_job.py", "none").result == [0.5, traced]
