"""Wrong defaults and bans reach every job of a team, and only the team's deletions remove them."""

import json
import os
import signal
import time

import pytest
from containers import ATDB, JOB, atdb, listed, needs_root
from folders import AUDIT, FAULT, GEMM, find, is_right, lasting_host

from support import PATIENCE_S, STANDIN, Daemon, wait_until

BAN = ("algorithm=71", "--whole", "--device", "Stand-in", "--cublaslt", "13.1.0")
TEAM, ANN, BEN = 61000, 61001, 61002


@pytest.mark.parametrize("had_joined", [False, True])
def test_a_deletion_made_without_the_folder_stays_out_of_it(host, shared, had_joined):
    team, own = {"ATDB_SHARED_DIR": shared}, lasting_host(host)
    find(host, **team)
    if had_joined:
        assert is_right(host, **own, **team)
    else:
        find(host, **own)
    host.call(ATDB, "delete", "--all", "--yes", **own)
    assert not is_right(host, **own)
    assert is_right(host, **own, **team) and is_right(host, **team)
    host.call(ATDB, "delete", "--all", "--yes", **own, **team)
    assert not is_right(host, **team)


def test_a_ban_that_was_lifted_without_the_folder_holds_in_it(host, shared):
    team, own = {"ATDB_SHARED_DIR": shared}, lasting_host(host)
    find(host, **own)
    host.call(ATDB, "deny", *BAN, **own)
    host.call(ATDB, "deny", "--lift", *BAN, **own)
    host.call(ATDB, "deny", *BAN, **team)
    host.call(ATDB, "run", "--", "true", **own, **team)
    for env in (team, own):
        assert "algorithm=71" in host.call(ATDB, "deny", **env).out


def test_a_deletion_made_before_joining_a_fleet_stays_out_of_it(host, redis):
    member, newcomer = host.daemon("--gpus", "none", "--fleet", redis), host.daemon()
    for daemon in (member, newcomer):
        find(host, "--server", daemon.socket)
    atdb(newcomer, "delete", "--all", "--yes")
    newcomer.stop()
    newcomer = Daemon(newcomer.log.parent, ("--gpus", "none", "--fleet", redis))
    host.stack.callback(newcomer.stop)
    wait_until(lambda: listed(newcomer))
    assert len(listed(member)) == 1


def test_a_miss_is_tuned_by_a_host_that_joins_later(host, redis):
    fleet = ("--fleet", redis, "--fleet-lease", "2")
    asker = host.daemon("--gpus", "none", *fleet)
    host.steps(["gemm repeat=20"], "--server", asker.socket)
    time.sleep(2)  # in which it finds that no host can
    host.daemon("--libs", STANDIN, *fleet)
    wait_until(lambda: listed(asker))


def fill(host, shared, count):
    """With that many results for other sizes, and then no map that can be read."""
    own, path = lasting_host(host), host.folder / "many.jsonl"
    host.call(ATDB, "tune", "--m", 64, "--n", 8, "--k", 48, "--dtype", "bf16", **own)
    host.call(ATDB, "export", path, "--format", "json", **own)
    (record,) = (line for line in map(json.loads, path.read_text().splitlines()) if "key" in line)
    with path.open("w") as file:
        for record["key"]["problem"]["gemm"]["n"] in range(1000, 1000 + count):
            print(json.dumps(record), file=file)
    host.call(ATDB, "import", path, ATDB_SHARED_DIR=shared)
    for file in shared.glob("*.atdb"):
        file.chmod(0o644)
        file.write_bytes(bytes(file.stat().st_size))


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_finding_does_not_wait_for_a_large_folders_maps(host, shared, is_deleted):
    find(host, ATDB_SHARED_DIR=shared)
    if is_deleted:
        host.call(ATDB, "delete", "--all", "--yes", ATDB_SHARED_DIR=shared)
    fill(host, shared, 1000)
    assert is_right(host, ATDB_SHARED_DIR=shared) != is_deleted


def test_a_finding_is_shared_before_the_tuning_that_follows_a_job(host, shared):
    steps = ("linear repeat=3 shapes=20 m=128 n=128 k=256", GEMM)
    run = host.start(ATDB, "run", "--tune", "--", JOB, *steps, ATDB_SHARED_DIR=shared, **FAULT)
    assert any(line.startswith("atdb: tuning") for line in run.stderr)
    run.kill()
    assert is_right(host, ATDB_SHARED_DIR=shared)


def test_an_audit_that_is_interrupted_has_shown_and_shared_its_findings(host, shared):
    sizes = ("--m", 16, "--n", 8, "--k", "200:8000000:8", "--dtype", "bf16")
    audit = host.start(ATDB, "audit", *sizes, ATDB_SHARED_DIR=shared, **FAULT)
    wait_until(lambda: list(shared.glob("*.atdb")))
    audit.send_signal(signal.SIGINT)
    assert audit.communicate(timeout=PATIENCE_S)[0].startswith("wrong")
    assert audit.returncode == -signal.SIGINT and is_right(host, ATDB_SHARED_DIR=shared)


@needs_root
def test_an_audit_says_when_the_folder_does_not_take_its_finding(host, shared):
    shared.chmod(0o755)
    ran = host.call(ATDB, *AUDIT, status=1, user=ANN, ATDB_SHARED_DIR=shared, **FAULT)
    assert "the shared folder" in ran.err and "Permission denied" in ran.err


def test_a_finding_needs_no_temporary_folder(host, shared):
    find(host, ATDB_SHARED_DIR=shared)
    assert is_right(host, ATDB_SHARED_DIR=shared, TMPDIR=host.folder / "absent")
    assert "folder: 1 record taken" in host.steps([GEMM], ATDB_SHARED_DIR=shared).err


def test_the_folder_serves_beside_the_users_own_daemon(host, shared):
    runtime = host.new_folder()
    (runtime / "autotuned").mkdir(0o700)
    host.daemon("--gpus", "none", "--listen", f"unix:{runtime}/autotuned/socket")
    find(host, ATDB_SHARED_DIR=shared)
    assert is_right(host, ATDB_SHARED_DIR=shared, ATDB_PRIVATE_DIR="", XDG_RUNTIME_DIR=runtime)


def test_a_named_server_is_said_to_leave_the_folders_findings_out(host, shared):
    env = {"ATDB_SHARED_DIR": shared, "ATDB_SERVER": host.daemon().socket}
    assert "were not used" not in host.steps([GEMM], **env).err
    find(host, ATDB_SHARED_DIR=shared)
    assert "wrong defaults and bans in" in host.steps([GEMM], **env).err


@needs_root
def test_a_file_that_cannot_be_read_is_passed_over(host, shared):
    os.chown(shared, ANN, TEAM)
    ann, ben = ({"ATDB_SHARED_DIR": shared, "user": user, "groups": [TEAM]} for user in (ANN, BEN))
    host.steps(["gemm repeat=20", "attention"], "--tune", **ann)
    shared.chmod(0o2770)
    assert f"have user {ANN} run chmod g+r" in host.steps(["gemm"], **ben).err
    find(host, **ben)
    assert is_right(host, **ben) and is_right(host, **ann)
    assert "join its group" in host.steps(["gemm"], ATDB_SHARED_DIR=shared, user=61003).err
