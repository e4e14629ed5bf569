"""Commands on a new host, where only the shared folder has the plans and artifacts."""

import os

import pytest
from compiling import evaluate
from containers import ATDB, needs_root
from folders import STEPS, atdb, compiles, export, kinds_in, lasting_host, listed, outcome, totals

LARGE = "compile_once('large', 2_500_000)"


def damage(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 0x55
    file.chmod(0o644)
    file.write_bytes(content)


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
    assert {row["writer"] for row in rows} == {f"uid:{os.geteuid()}"}
    text = host.call(ATDB, "list", ATDB_SHARED_DIR=shared, **maker).out
    assert text.index("Any GPU, in the shared folder") < text.index(rows[1]["hash"])
    words = ("export", "--json", "out.atdb")
    assert host.call(ATDB, *words, ATDB_SHARED_DIR=shared, **maker).result["records"] == 4

    host.call(ATDB, "delete", rows[1]["hash"], ATDB_SHARED_DIR=shared)
    assert [row["name"] for row in listed(host, shared, "--kind", "artifact")] == ["own"]


def test_a_banned_plan_is_not_exported(host, shared):
    totals(host, shared)
    (plan,) = listed(host, shared, "--kind", "plan")
    assert plan["recipe"] in atdb(host, shared, "explain", plan["hash"]).out
    atdb(host, shared, "deny", plan["hash"], "--reason", "hangs")
    assert listed(host, shared, "--kind", "plan")[0]["banned"]
    kinds = kinds_in(host, export(host, shared))
    assert "deny" in kinds and "plan" not in kinds


def test_an_artifact_with_a_damaged_chunk_is_not_exported(host, shared):
    compiles(host, shared, LARGE)
    (pack,) = shared.glob("*.pack")
    outcome(host, shared, "add")
    damage(pack)
    path = host.new_folder() / "out.atdb"
    assert f"{pack} were passed over" in atdb(host, shared, "export", path).err
    assert kinds_in(host, path).count("artifact") == 1


def test_a_damaged_map_is_named_by_commands_and_runs(host, shared):
    totals(host, shared, "--tune")
    assert not atdb(host, shared, "verify").err
    file = next(shared.glob("*.atdb"))
    damage(file)
    assert str(file) in atdb(host, shared, "verify").err
    assert str(file) in host.steps(STEPS, ATDB_SHARED_DIR=shared).err


@needs_root
@pytest.mark.parametrize("suffix", [".atdb", ".pack"])
def test_commands_say_once_that_they_passed_over_others_files(host, shared, suffix):
    totals(host, shared, "--tune")
    for file in shared.glob(f"*{suffix}"):
        os.chown(file, 61001, 61001)
    for words in (["list"], ["export", "out.atdb"], ["prune", "--host", "nowhere"]):
        assert atdb(host, shared, *words).err.count("--trust 61001") == 1
    assert not atdb(host, shared, "list", "--trust", 61001).err


@pytest.mark.parametrize("flags", [(), ("--format", "json")])
def test_a_backup_fills_a_new_folder_only_if_it_is_trusted(host, shared, flags):
    totals(host, shared, "--tune")
    compiles(host, shared, LARGE)
    backup, new = export(host, shared, *flags), host.new_folder()
    atdb(host, new, "import", backup)
    atdb(host, new, "import", "--trust-plans", "--dry-run", backup)
    assert not list(new.glob("*.pack"))
    atdb(host, new, "import", "--trust-plans", backup)
    changes = atdb(host, new, "diff", backup).out
    assert "unchanged" in changes and "removed" not in changes and "added" not in changes
    assert totals(host, new) == (2, 0, 1)
    assert compiles(host, new, LARGE).result == "restored"


def test_deleted_code_comes_back_only_with_restore(host, shared):
    totals(host, shared, "--tune")
    compiles(host, shared, LARGE)
    backup = export(host, shared)
    deleted = atdb(host, shared, "delete", "--all", "--yes", "--json").result
    assert deleted == {"shared": True, "records": 2, "dry_run": False}
    assert "deleted 2 records" in atdb(host, shared, "import", "--trust-plans", backup).err
    assert not listed(host, shared)
    atdb(host, shared, "import", "--restore", "--trust-plans", backup)
    assert totals(host, shared) == (2, 0, 1)
    assert compiles(host, shared, LARGE).result == "restored"


def test_a_restore_does_not_pass_off_anothers_artifact_as_ours(host, shared):
    outcome(host, shared, "add")
    backup, new = export(host, shared, "--format", "json"), host.new_folder()
    backup.write_text(backup.read_text().replace(f'"uid:{os.geteuid()}"', '"uid:61001"'))
    atdb(host, new, "import", "--restore", "--trust-plans", backup)
    assert outcome(host, new, "add") == "compiled"


def test_a_maps_deletions_reach_the_folders_code_on_request(host, shared):
    maker = lasting_host(host)
    totals(host, shared, **maker)
    host.call(ATDB, "delete", "--kind", "plan", **maker)
    path = host.new_folder() / "deleted.atdb"
    host.call(ATDB, "export", path, **maker)
    atdb(host, shared, "import", path)
    assert listed(host, shared, "--kind", "plan")
    atdb(host, shared, "import", "--deletions", path)
    assert not listed(host, shared, "--kind", "plan")


def test_a_hash_that_two_devices_have_needs_the_device(host, shared):
    totals(host, shared)
    path = export(host, shared, "--kind", "plan", "--format", "json")
    path.write_text(path.read_text().replace("Stand-in", "Other"))
    atdb(host, shared, "import", "--trust-plans", path)
    plan = listed(host, shared, "--kind", "plan")[0]["hash"]
    assert "give --device, or --all" in atdb(host, shared, "delete", plan, status=1).err
    atdb(host, shared, "delete", plan, "--device", "Other")
    assert [row["device"][:8] for row in listed(host, shared, "--kind", "plan")] == ["Stand-in"]


@pytest.mark.parametrize("words", [["misses"], ["tune", "--misses"], ["audit", "--misses"]])
def test_commands_say_that_another_hosts_misses_are_not_there(host, shared, words):
    totals(host, shared)
    assert "keeps no misses" in atdb(host, shared, *words).err


@needs_root
def test_a_private_folder_that_cannot_be_written_is_named(host, shared):
    private = host.new_folder()
    os.chown(private, 61001, 61001)
    private.chmod(0o500)
    shared.chmod(0o755)
    ran = atdb(host, shared, "list", status=1, user=61001, ATDB_PRIVATE_DIR=private)
    assert f"{private}: Permission denied" in ran.err
