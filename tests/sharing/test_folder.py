"""ATDB_SHARED_DIR. Every job here has a new home and a new private daemon, as on another host."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest
from compiling import PRELUDE, evaluate
from containers import ATDB, JOB, get, needs_root
from folders import STEPS, compiles, lasting_host, outcome, preloading, totals

from support import PATIENCE_S, wait_until

TEAM, ANN, BEN = 61000, 61001, 61002


def records_in(shared):
    return {file for file in shared.iterdir() if file.suffix != ".run"}


def test_the_second_job_gets_results_plans_and_artifacts(host, shared):
    assert totals(host, shared, "--tune") == (0, 2, 0)
    assert outcome(host, shared, "add") == "compiled"
    files = records_in(shared)
    assert totals(host, shared) == (2, 0, 1)
    assert outcome(host, shared, "add") == "restored"
    assert records_in(shared) == files
    assert {file.suffix for file in files} == {".atdb", ".pack"}
    assert not any(file.stat().st_mode & 0o222 for file in files)


def test_plans_that_are_built_ahead_reach_other_hosts(host, shared):
    attention = "attention length=2 width=4 keys="
    host.steps([f"{attention}5121 vary=keys sizes=4"], "--tune", ATDB_SHARED_DIR=shared)
    summary = host.steps([f"{attention}6000"], "--json", ATDB_SHARED_DIR=shared).summary
    assert (summary["plans_restored"], summary["plans_compiled"]) == (1, 0)

    host.call(ATDB, "delete", "--kind", "plan", "--yes", ATDB_SHARED_DIR=shared)
    lacking = host.steps([f"{attention}5200 vary=keys sizes=4"], "--tune", ATDB_SHARED_DIR=shared)
    assert "tuned 1 of 1" in lacking.err
    summary = host.steps([f"{attention}6001"], "--json", ATDB_SHARED_DIR=shared).summary
    assert (summary["plans_restored"], summary["plans_compiled"]) == (1, 0)


def test_commands_read_and_write_it_too(host, shared):
    def command(*words):
        return host.call(ATDB, *words, ATDB_SHARED_DIR=shared).out

    totals(host, shared, "--tune")
    rows = [json.loads(line) for line in command("list", "--json").splitlines()]
    (gemm,) = [row["hash"] for row in rows if row["kind"] == "gemm"]
    command("delete", "--yes", gemm)
    assert totals(host, shared) == (1, 1, 1)


def test_deleted_code_is_gone_for_every_host_until_it_is_made_again(host, shared):
    def delete(*flags):
        return host.call(ATDB, "delete", *flags, ATDB_SHARED_DIR=shared).out

    maker = lasting_host(host)
    outcome(host, shared, "add", **maker)
    totals(host, shared, **maker)
    assert "Would delete 0 records, and 1 of the shared" in delete("--kind=artifact", "--dry-run")
    assert outcome(host, shared, "add") == "restored"
    assert "and 1 of the shared folder's" in delete("--kind=artifact")
    assert totals(host, shared)[2] == 1
    mended = "compile_once('add', seed='mended')"
    assert compiles(host, shared, mended, **maker).result == "compiled"
    assert compiles(host, shared, mended).result == "restored"
    assert evaluate(host, None, mended, **maker).result == "restored"

    assert "pass --yes" in host.call(ATDB, "delete", "--all", status=1, ATDB_SHARED_DIR=shared).err
    assert "and 2 of the shared folder's" in delete("--all", "--yes")
    assert sum(file.stat().st_size for file in shared.glob("*.pack")) < 1000
    host.call(
        ATDB, "tune", "--m=8", "--n=8", "--k=8", "--dtype=bf16", ATDB_SHARED_DIR=shared, **maker
    )
    assert [totals(host, shared)[2] for _ in range(2)] == [0, 1]


def test_an_artifact_is_deleted_by_the_hash_that_is_listed(host, shared):
    maker = lasting_host(host)
    compiles(host, shared, "[compile_once('add'), compile_once('kept')]", **maker)
    rows = host.call(ATDB, "list", "--json", "--kind=artifact", **maker).out.splitlines()
    (listed,) = [json.loads(row)["hash"] for row in rows if "kept" not in row]
    host.call(ATDB, "delete", listed, ATDB_SHARED_DIR=shared)
    assert [outcome(host, shared, name) for name in ("add", "kept")] == ["compiled", "restored"]


def test_code_of_other_projects_stays_out_of_it(host, shared):
    own = lasting_host(host)
    evaluate(host, None, "compile_once('private')", **own)
    totals(host, shared, "--tune", **own)
    assert outcome(host, shared, "private") == "compiled"


def test_stopping_the_daemon_shares_what_it_tuned_while_idle(host, shared):
    own = lasting_host(host)
    host.steps(["linear repeat=5"], ATDB_SHARED_DIR=shared, **own)
    wait_until(lambda: "gemm" in host.call(ATDB, "list", "--json", **own).out)
    host.call(ATDB, "stop", ATDB_SHARED_DIR=shared, **own)
    assert totals(host, shared)[0] == 1


def test_a_dashboard_elsewhere_shows_each_run_once(host, shared):
    totals(host, shared, "--tune")
    viewer = lasting_host(host)
    totals(host, shared, **viewer)
    (shared / f"{'0' * 32}.run").write_bytes(b"\xff damaged")
    for _ in range(2):
        address = host.call(ATDB, "dashboard", ATDB_SHARED_DIR=shared, **viewer).out.strip()
    origin, secret = address.split("/#token=")
    runs = get(f"{origin}/v1/runs", secret)["runs"]
    assert [run.get("callsHit") for run in runs] == ["8", None]


def test_only_the_latest_reports_of_runs_are_kept(host, shared):
    for index in range(200):
        (shared / f"{index:032x}.run").touch(0o444)
    os.utime(oldest := shared / f"{7:032x}.run", (1, 1))
    totals(host, shared)
    assert len(list(shared.glob("*.run"))) == 200 and not oldest.exists()


def test_a_ban_reaches_other_hosts(host, shared):
    log = host.folder / "launches"
    totals(host, shared, "--tune")
    listing = host.call(ATDB, "list", "--json", "--kind", "gemm", ATDB_SHARED_DIR=shared)

    def launches():
        log.write_text("")
        host.steps(["linear"], ATDB_SHARED_DIR=shared, STANDIN_LOG=log)
        return [line for line in log.read_text().splitlines() if "algo" in line]

    before = launches()
    host.call(ATDB, "deny", listing.result["hash"], "--reason", "hangs", ATDB_SHARED_DIR=shared)
    assert launches() != before


def test_it_serves_beside_a_named_daemon(host, shared):
    evaluate(host, host.daemon(), "compile_once('add')", ATDB_SHARED_DIR=shared)
    assert outcome(host, shared, "add") == "restored"


def test_64_writers_at_once_lose_nothing_and_are_compacted(host, shared):
    flags = ("--quiet", "--server", host.daemon().socket, "--shared-dir", shared)
    codes = [f"{PRELUDE}compile_once('own {i}'); compile_once('common')" for i in range(64)]
    writers = [host.start(ATDB, "run", *flags, "--", sys.executable, "-c", code) for code in codes]
    assert [writer.wait(4 * PATIENCE_S) for writer in writers] == [0] * 64
    wait_until(lambda: not list(shared.glob("*.draft")))
    everything = "list({compile_once(f'own {i}') for i in range(64)} | {compile_once('common')})"
    assert compiles(host, shared, everything).result == ["restored"]
    wait_until(lambda: len(records_in(shared)) <= 16)
    assert compiles(host, shared, everything).result == ["restored"]


def test_many_maps_become_one(host, shared):
    env = {"ATDB_SHARED_DIR": shared, "ATDB_PRIVATE_DIR": host.new_folder() / "private"}
    for m in range(1, 19):
        host.call(ATDB, "tune", "--m", 8 * m, "--n=8", "--k=8", "--dtype=bf16", **env)
    assert len(list(shared.glob("*.atdb"))) == 18
    totals(host, shared)
    wait_until(lambda: len(list(shared.glob("*.atdb"))) <= 2)
    listing = host.call(ATDB, "list", "--json", "--kind", "gemm", ATDB_SHARED_DIR=shared)
    assert len(listing.out.splitlines()) == 18


def test_the_cap_drops_what_is_longest_unused(host, shared):
    def use(name):
        expression = f"compile_once({name!r}, 200_000)"
        return compiles(host, shared, expression, "--shared-size", "1MiB").result

    use("kept")
    for index in range(8):
        use(f"passing {index}")
        assert use("kept") == "restored"
        assert sum(file.stat().st_size for file in records_in(shared)) <= 1 << 20
    assert (use("passing 7"), use("passing 0")) == ("restored", "compiled")


def test_what_is_larger_than_the_cap_pushes_nothing_out(host, shared):
    outcome(host, shared, "add")
    ran = compiles(host, shared, "compile_once('large', 2_000_000)", "--shared-size", "1MiB")
    assert "larger than --shared-size" in ran.summary["warnings"][0]
    assert outcome(host, shared, "add") == "restored"


@pytest.mark.parametrize("at", [0, 0.5, 0.95, 1])
def test_damaged_files_are_passed_over_and_made_good(host, shared, at):
    outcome(host, shared, "add")
    totals(host, shared, "--tune")
    for file in shared.iterdir():
        content = bytearray(file.read_bytes())
        content[int(at * (len(content) - 1))] ^= 0x55
        file.chmod(0o644)
        file.write_bytes(content)
    assert outcome(host, shared, "add") == "compiled"
    assert totals(host, shared, "--tune") == (0, 2, 0)
    assert outcome(host, shared, "add") == "restored"
    assert totals(host, shared) == (2, 0, 1)


def test_other_files_are_left_alone(host, shared):
    names = ["notes.txt", "job.atdb", "old.draft", "model.pack"]
    for name in names:
        (shared / name).write_text("theirs")
        os.utime(shared / name, (0, 0))
    compiles(host, shared, "compile_once('add', 2_000_000)", "--shared-size", "1MiB")
    assert {(shared / name).read_text() for name in names} == {"theirs"}


@pytest.fixture
def hanging(host, shared):
    return preloading(host, "hung_mount.c") | {"HUNG_FOLDER": shared}


def test_a_killed_writer_leaves_nothing_that_is_read(host, shared, hanging):
    code = f"{PRELUDE}compile_once('add'); time.sleep(60)"
    command = (ATDB, "run", "--shared-dir", shared, "--", sys.executable, "-c", code)
    writer = host.start(*command, HUNG_CALL="fsync", **hanging)
    wait_until(lambda: [draft for draft in shared.glob("*.draft") if draft.stat().st_size])
    (draft,) = shared.iterdir()
    (helper,) = {fd.parts[2] for fd in Path("/proc").glob("*/fd/*") if names(fd, draft)}
    os.kill(int(helper), signal.SIGKILL)
    writer.kill()
    assert [outcome(host, shared, "add") for _ in range(2)] == ["compiled", "restored"]
    assert draft.exists()
    outcome(host, shared, "add", **preloading(host, "next_day.c"))
    assert not draft.exists()


def names(descriptor, path):
    try:
        return descriptor.readlink() == path
    except OSError:
        return False


@pytest.mark.parametrize("call", ["opendir", "pread", "fsync"])
def test_a_hung_mount_costs_one_bounded_wait(host, shared, hanging, call):
    all_twenty = "[compile_once(f'{} {{i}}') for i in range(20)]"
    compiles(host, shared, all_twenty.format("old"))
    began = time.monotonic()
    wanted = all_twenty.format("new" if call == "fsync" else "old")
    ran = compiles(host, shared, wanted, "--text", HUNG_CALL=call, **hanging)
    assert time.monotonic() - began < 20  # which is under 1 s for each
    assert "compiled" in ran.result
    assert f"the shared folder {shared}: it" in ran.err


def test_a_folder_is_used_again_after_one_slow_read(host, shared, hanging):
    compiles(host, shared, "[compile_once('first'), compile_once('second')]")
    later = "[compile_once('first'), time.sleep(2), compile_once('second'), compile_once('new')]"
    ran = compiles(host, shared, later, HUNG_CALL="pread", HUNG_MS=2500, HUNG_ONCE=1, **hanging)
    assert ran.result == ["compiled", None, "restored", "compiled"]
    assert outcome(host, shared, "new") == "restored"


def test_a_range_replaces_a_wrong_pick_once_a_late_folder_has_been_read(host, shared, hanging):
    team, resumed = {"ATDB_SHARED_DIR": shared, "STANDIN_PICK_DROPS_AT": 200}, host.folder / "go"
    sizes = ("--m", 16, "--n", "8:64", "--k", 200, "--dtype", "bf16")
    host.call(ATDB, "tune", *sizes, "--effort", "quick", **team)
    steps = (
        "gemm m=8 n=8 k=8",
        "attention length=2 width=4 keys=8",
        f"await path={resumed}",
        "gemm m=16 n=33 k=200",
    )
    late = {"HUNG_CALL": "opendir", "HUNG_MS": 3000, "HUNG_ONCE": 1, **hanging}
    job = host.start(ATDB, "run", "--", JOB, *steps, **team, **late)
    wait_until(lambda: list(shared.glob("*.pack")))  # which it writes only after reading
    resumed.touch()
    _, err = job.communicate(timeout=PATIENCE_S)
    assert job.returncode == 0 and "WRONG DEFAULT" in err and "not read in time" in err


def test_a_slow_folder_is_given_up_after_ten_seconds(host, shared, hanging):
    names = [f"kernel {number}" for number in range(10)]
    for name in names:  # each in a pack of its own, whose first record is slow
        outcome(host, shared, name)
    wanted = f"[compile_once(name) for name in {names}]"
    ran = compiles(host, shared, wanted, HUNG_CALL="pread", HUNG_MS=1800, **hanging)
    assert (ran.result[0], ran.result[-1]) == ("restored", "compiled")
    assert "the shared folder was too slow" in str(ran.summary["notes"])


@pytest.mark.parametrize("call", ["opendir", "fsync"])
def test_no_tuning_follows_a_run_whose_folder_hangs(host, shared, hanging, call):
    ran = host.steps(STEPS, "--tune", ATDB_SHARED_DIR=shared, HUNG_CALL=call, **hanging)
    assert "nothing is checked or tuned, since the shared folder does not answer" in ran.err


def test_a_folder_that_cannot_be_used_does_not_fail_the_job(host, shared):
    (shared / "file").touch()
    ran = host.steps(STEPS, ATDB_SHARED_DIR=shared / "file/below")
    assert "Not a directory" in ran.err


@needs_root
def test_a_team_shares_across_user_ids(host, shared):
    os.chown(shared, 0, TEAM)
    shared.chmod(0o2770)
    assert totals(host, shared, "--tune", user=ANN, groups=[TEAM]) == (0, 2, 0)
    assert totals(host, shared, user=BEN, groups=[TEAM]) == (2, 0, 1)


@needs_root
def test_a_strangers_files_are_taken_only_if_named(host, shared):
    shared.chmod(0o1777)
    totals(host, shared, "--tune", user=ANN)
    assert totals(host, shared, "--trust", ANN, user=BEN + 1) == (2, 0, 1)
    ran = host.steps(STEPS, ATDB_SHARED_DIR=shared, user=BEN)
    assert "0 hits" in ran.err and "0 plans restored" in ran.err
    assert f"--trust {ANN}" in ran.err


def test_a_file_that_others_could_have_changed_is_not_taken(host, shared):
    outcome(host, shared, "add")
    for file in shared.iterdir():
        file.chmod(0o666)
    ran = compiles(host, shared, "compile_once('add')")
    assert ran.result == "compiled" and "others can change them" in str(ran.summary["warnings"])


def test_a_later_launch_gets_what_another_host_has_tuned_since(host, shared):
    first, go = host.folder / "first", host.folder / "go"
    script = f"{JOB} 'linear repeat=5' 'touch path={first}' 'await path={go}'; {JOB} linear"
    notebook = host.start(ATDB, "run", "--json", "--shared-dir", shared, "--", "sh", "-c", script)
    wait_until(first.exists)
    totals(host, shared, "--tune")
    go.touch()
    summary = json.loads(notebook.communicate(timeout=PATIENCE_S)[1])
    assert (summary["calls_missed"], summary["calls_hit"]) == (5, 1)
