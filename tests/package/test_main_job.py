"""Each installation does the main job, and serves a C client, with nothing of the build left."""

import json
import re

import pytest
from installation import CUDA_INCLUDE

from support import BUILD, STANDIN


@pytest.fixture
def private(installed, home):
    """Settings for a private daemon in `home`."""
    settings = {"ATDB_PRIVATE_DIR": home, "AUTOTUNED_TUNE_MISSES": "off"}
    yield settings
    assert json.loads(installed.run("atdb", "stop", "--json", home=home, **settings))["stopped"]


def test_a_job_misses_is_tuned_and_then_hits(installed, home, private):
    env = {**private, "LD_LIBRARY_PATH": STANDIN, "CUDA_VISIBLE_DEVICES": 0}

    def run_job():
        job = (BUILD / "tests/job", "linear", "conv", "attention")
        printed = installed.run("atdb", "run", "--json", "--", *job, home=home, **env)
        return json.loads(printed.splitlines()[-1])

    first = run_job()
    assert first["hits"] == 0 and first["misses"] >= 2 and first["plans_saved"] >= 1
    installed.run("atdb", "tune", "--misses", "--effort=quick", home=home, **env)
    second = run_job()
    assert second["hits"] == first["misses"] and second["misses"] == 0
    assert second["plans_restored"] >= 1


def test_the_demo_tunes_and_runs_the_winners(installed, home):
    env = {"CUDA_VISIBLE_DEVICES": 0, "CPATH": CUDA_INCLUDE, "STANDIN_SUGGEST_FASTEST": 1}
    printed = installed.run("atdb-demo", "--small", STANDIN, home=home, **env)
    assert re.search("^product: ran algorithm=.*\nconvolution: ran engine=", printed, re.M), printed


def test_the_demos_flag_has_a_variable(from_git, home):
    env = {"CUDA_VISIBLE_DEVICES": 0, "CPATH": CUDA_INCLUDE, "STANDIN_SUGGEST_FASTEST": 1}
    assert "[$ATDB_DEMO_SMALL]" in from_git.help("atdb-demo")
    refusal = from_git.run("atdb-demo", home=home, status=2, ATDB_DEMO_SMALL="maybe")
    assert "ATDB_DEMO_SMALL: 'maybe'" in refusal
    assert "toy" in from_git.run("atdb-demo", STANDIN, home=home, ATDB_DEMO_SMALL="Yes", **env)


def test_the_demo_finds_the_shipped_map_whatever_the_users_settings(installed, home):
    printed = installed.run("atdb-demo", home=home, ATDB_JSON=1, AUTOTUNED_TOKEN_FILE="/absent")
    assert f"{installed.prefix}/share/autotuned/maps/h100.atdb" in printed
    assert re.search(r"^product: [\d.]+ us.*\nconvolution: [\d.]+ us", printed, re.M), printed


def test_a_c_client_built_through_pkg_config_looks_up_the_shipped_map(installed, home, private):
    data = installed.prefix / "share/autotuned"
    flags = installed.pkg_config("--cflags", "--libs")
    installed.run("cc", data / "examples/lookup.c", *flags, "-o", "lookup", home=home)

    installed.run("atdb", "import", data / "maps/h100.atdb", home=home, **private)
    held = json.loads(installed.run("atdb", "devices", "--json", home=home, **private))
    versions = {name: number for entry in held["versions"] for name, number in entry.items()}
    target = (held["device"], versions["cublaslt_version"], versions["cudnn_version"])

    # The loader would find a package's library by itself, but for its root.
    env = {"LD_LIBRARY_PATH": installed.prefix / "lib"} if installed.root else {}
    assert f"libatdb.so.0 => {installed.prefix}/lib/" in installed.run(
        "ldd", "lookup", home=home, **env
    )
    printed = installed.run(
        "./lookup", *target, home=home, ATDB_SERVER=f"unix:{home}/socket", **env
    )
    assert re.fullmatch(r"product: [\d.]+ us.*\nconvolution: [\d.]+ us.*\n", printed), printed
