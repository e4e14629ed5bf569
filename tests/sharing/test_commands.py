"""`atdb list` and `export` cover the plans and artifacts that only the shared folder has."""

import json

import pytest
from compiling import evaluate
from containers import ATDB
from folders import STEPS, compiles, lasting_host, outcome, totals

LARGE = "compile_once('large', 2_500_000)"


def listed(host, shared, *flags, **env):
    ran = host.call(ATDB, "list", "--json", *flags, ATDB_SHARED_DIR=shared, **env)
    return [json.loads(line) for line in ran.out.splitlines()]


def export(host, shared, *flags, **env):
    path = host.new_folder() / "out.atdb"
    host.call(ATDB, "export", path, *flags, ATDB_SHARED_DIR=shared, **env)
    return path


def kinds_in(host, path):
    own = lasting_host(host)
    host.call(ATDB, "import", "--trust-plans", path, **own)
    lines = host.call(ATDB, "list", "--json", **own).out.splitlines()
    return sorted(json.loads(line)["kind"] for line in lines)


@pytest.mark.parametrize("flags", [(), ("--device", "Stand-in"), ("--format", "json")])
def test_an_export_from_a_new_host_serves_all_that_the_folder_did(host, shared, flags):
    totals(host, shared, "--tune")
    compiles(host, shared, LARGE)
    elsewhere = lasting_host(host)
    host.call(ATDB, "import", "--trust-plans", export(host, shared, *flags), **elsewhere)
    summary = host.steps(STEPS, "--json", **elsewhere).summary
    assert (summary["hits"], summary["misses"], summary["plans_restored"]) == (2, 0, 1)
    assert evaluate(host, None, LARGE, **elsewhere).result == "restored"


def test_an_export_can_lie_beneath_a_job(host, shared):
    compiles(host, shared, LARGE)
    assert evaluate(host, None, LARGE, "--base-map", export(host, shared)).result == "restored"


def test_a_filter_may_pass_only_what_the_folder_has(host, shared):
    totals(host, shared)
    outcome(host, shared, "add")
    assert kinds_in(host, export(host, shared, "--kind", "artifact")) == ["artifact"]
    no_gpu = {"LD_LIBRARY_PATH": ""}
    plans = export(host, shared, "--kind", "plan", "--device", "Stand-in", **no_gpu)
    assert kinds_in(host, plans) == ["plan"]
    for flags in (("--kind", "gemm"), ("--host", "nowhere")):
        ran = host.call(ATDB, "export", "x.atdb", *flags, status=1, ATDB_SHARED_DIR=shared)
        assert "no record passes the filter" in ran.err


def test_each_record_is_listed_and_exported_once(host, shared):
    maker = lasting_host(host)
    outcome(host, shared, "own", **maker)
    outcome(host, shared, "other")
    rows = listed(host, shared, "--kind", "artifact", **maker)
    assert [(row["name"], row.get("shared")) for row in rows] == [("own", None), ("other", True)]
    text = host.call(ATDB, "list", ATDB_SHARED_DIR=shared, **maker).out
    assert text.index("Any GPU, in the shared folder") < text.index(rows[1]["hash"])
    words = ("export", "--json", "out.atdb")
    assert host.call(ATDB, *words, ATDB_SHARED_DIR=shared, **maker).result["records"] == 4

    host.call(ATDB, "delete", rows[1]["hash"], ATDB_SHARED_DIR=shared)
    assert [row["name"] for row in listed(host, shared, "--kind", "artifact")] == ["own"]


def test_a_banned_plan_is_not_exported(host, shared):
    totals(host, shared)
    (plan,) = listed(host, shared, "--kind", "plan")
    target = ("--device", plan["device"], "--cudnn", "9.19.0", "--cublaslt", "13.1.0")
    host.call(ATDB, "deny", plan["recipe"], *target, "--reason", "hangs", ATDB_SHARED_DIR=shared)
    assert listed(host, shared, "--kind", "plan")[0]["banned"]
    kinds = kinds_in(host, export(host, shared))
    assert "deny" in kinds and "plan" not in kinds


def test_an_artifact_with_a_damaged_chunk_is_not_exported(host, shared):
    compiles(host, shared, LARGE)
    (pack,) = shared.glob("*.pack")
    outcome(host, shared, "add")
    content = bytearray(pack.read_bytes())
    content[len(content) // 2] ^= 0x55
    pack.chmod(0o644)
    pack.write_bytes(content)
    assert kinds_in(host, export(host, shared)).count("artifact") == 1
