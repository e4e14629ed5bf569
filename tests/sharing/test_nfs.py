"""What NFS does that a local disk does not; nfs_mount.c imitates it."""

import os
from itertools import product

import pytest
from containers import ATDB, needs_root
from folders import atdb, compiles, export, find, is_right, kinds_in, outcome, preloading, totals

from support import PATIENCE_S, wait_until

NOBODY = 65534
WHILE_LISTED, WHILE_OPENED, WHILE_READ = "fstatat", "fdopen", "pread"


@pytest.fixture
def nfs(host, shared):
    return preloading(host, "nfs_mount.c") | {"NFS_FOLDER": shared}


@pytest.fixture
def merging(shared, nfs):
    yield lambda suffix, call: nfs | {"NFS_MERGED": suffix, "NFS_MERGED_AT": call}
    assert list(shared.glob("00000000*")), "nothing was merged"


@pytest.fixture
def squashed(nfs):
    return nfs | {"NFS_OWNER": NOBODY}


@pytest.mark.parametrize("call", [WHILE_LISTED, WHILE_OPENED])
def test_a_job_gets_a_finding_that_another_host_is_merging(host, shared, merging, call):
    find(host, ATDB_SHARED_DIR=shared)
    for file in shared.glob("*.atdb"):  # so that the urgent copy alone has it
        file.chmod(0o644)
        file.write_bytes(b"")
    assert is_right(host, ATDB_SHARED_DIR=shared, **merging(".urgent", call))


def test_an_artifact_is_restored_from_a_pack_that_is_merged_meanwhile(host, shared, merging):
    outcome(host, shared, "add")
    assert outcome(host, shared, "add", **merging(".pack", WHILE_READ)) == "restored"


@pytest.mark.parametrize(
    "suffix, call",
    [*product([".atdb", ".pack"], [WHILE_LISTED, WHILE_OPENED]), (".pack", WHILE_READ)],
)
def test_an_export_has_what_another_host_is_merging(host, shared, merging, suffix, call):
    totals(host, shared, "--tune")
    for name in ("add", "multiply"):
        outcome(host, shared, name)
    whole = export(host, shared)
    assert export(host, shared, **merging(suffix, call)).read_bytes() == whole.read_bytes()
    assert {"artifact", "gemm", "plan"} <= set(kinds_in(host, whole))


def test_a_deletion_reaches_the_packs_that_another_host_is_merging(host, shared, merging):
    outcome(host, shared, "add")
    atdb(host, shared, "delete", "--kind=artifact", **merging(".pack", WHILE_READ))
    assert outcome(host, shared, "add") == "compiled"


def test_a_draft_that_another_host_is_creating_is_left_alone(host, shared):
    draft = shared / f"{'1' * 32}.draft"
    draft.touch()
    os.utime(draft, (46793, 46793))  # where an exclusive creation keeps its verifier at first
    outcome(host, shared, "add")
    assert draft.exists()


@pytest.mark.parametrize(
    "suffix, call",
    [*product([".atdb", ".pack"], ["readdir", "fstatat", "fstat"]), (".pack", "pread")],
)
def test_an_export_says_what_it_could_not_read(host, shared, nfs, suffix, call):
    totals(host, shared, "--tune")
    failing = nfs | {"NFS_FAILS": suffix, "NFS_FAILS_AT": call}
    command = host.start(ATDB, "export", "out.atdb", ATDB_SHARED_DIR=shared, **failing)
    _, err = command.communicate(timeout=PATIENCE_S)
    assert str(shared) in err and ("Input/output error" in err or "unreadable" in err)


@pytest.mark.parametrize("call", ["fstatat", "fstat"])
def test_one_file_that_fails_to_read_costs_a_job_no_other(host, shared, nfs, call):
    totals(host, shared, "--tune")
    expected = totals(host, shared)
    for suffix in (".atdb", ".pack"):
        (shared / f"{'f' * 32}{suffix}").touch(0o444)
    assert totals(host, shared, NFS_FAILS="f" * 32, NFS_FAILS_AT=call, **nfs) == expected


@needs_root
def test_a_squashed_root_is_told_whom_to_trust(host, shared, squashed):
    first = compiles(host, shared, "compile_once('add')", **squashed)
    assert f"gives your files to user {NOBODY}" in str(first.summary["warnings"])
    assert outcome(host, shared, "add", **squashed) == "compiled"
    assert outcome(host, shared, "add", ATDB_TRUST=NOBODY, **squashed) == "restored"


@needs_root
def test_a_squashed_roots_files_are_capped_though_not_trusted(host, shared, squashed):
    for _ in range(4):
        compiles(host, shared, "compile_once('add', 400_000)", "--shared-size=1MiB", **squashed)
    assert len(list(shared.glob("*.pack"))) == 2


@needs_root
def test_a_squashed_roots_files_are_merged(host, shared, squashed):
    env = squashed | {"ATDB_TRUST": NOBODY}
    for m in range(1, 19):
        atdb(host, shared, "tune", "--m", 8 * m, "--n=8", "--k=8", "--dtype=bf16", **env)
        outcome(host, shared, f"kernel {m}", **env)
    wait_until(lambda: all(len(list(shared.glob(kind))) < 4 for kind in ("*.atdb", "*.pack")))
    assert outcome(host, shared, "kernel 1", **env) == "restored"
    listing = host.call(ATDB, "list", "--json", "--kind=gemm", ATDB_SHARED_DIR=shared, **env)
    assert len(listing.out.splitlines()) == 18


@needs_root
def test_a_squashed_root_does_not_merge_away_what_root_left(host, shared, squashed):
    for m in range(1, 19):
        atdb(host, shared, "tune", "--m", 8 * m, "--n=8", "--k=8", "--dtype=bf16")
    maps = set(shared.glob("*.atdb"))
    totals(host, shared, **squashed)
    assert maps <= set(shared.glob("*.atdb"))


@needs_root
def test_the_cap_spares_what_a_squashed_root_still_uses(host, shared, squashed):
    def use(name):
        flags = ("--shared-size=1MiB", "--trust", NOBODY)
        return compiles(host, shared, f"compile_once({name!r}, 200_000)", *flags, **squashed).result

    use("kept")
    for index in range(6):
        use(f"passing {index}")
        assert use("kept") == "restored"
