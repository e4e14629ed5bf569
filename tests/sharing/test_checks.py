"""Checks that passed in one container are not made again in the next."""

import re

from containers import ATDB, JOB

DETERMINISTIC = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}  # so problems are checked and never tuned


def gemm(length):
    return f"gemm m=16 n=8 k={length}"


def lengths_checked(host, shared, steps):
    """Of the GEMMs that any process but the job launched."""
    log = host.new_folder() / "launches"
    env = DETERMINISTIC | {"ATDB_SHARED_DIR": shared, "STANDIN_LOG": log}
    host.call(ATDB, "run", "--tune", "--", JOB, *steps, **env)
    launches = re.findall(r"\bk=(\d+) .*pid=(\d+)", log.read_text())
    return {int(length) for length, process in launches if process != launches[0][1]}


def test_each_container_goes_on_from_the_checks_of_the_last(host, shared):
    assert lengths_checked(host, shared, [gemm(64), gemm(72)]) == {64, 72}
    assert lengths_checked(host, shared, [gemm(64), gemm(72), gemm(80)]) == {80}
    assert lengths_checked(host, shared, [gemm(64), gemm(72), gemm(80)]) == set()
    assert len(list(shared.glob("*.checked"))) == 1


def test_another_call_of_the_same_problem_is_checked(host, shared):
    assert lengths_checked(host, shared, [gemm(64)]) == {64}
    assert lengths_checked(host, shared, [gemm(64) + " workspace=4096"]) == {64}


def test_a_damaged_or_untrusted_file_spares_no_check(host, shared):
    lengths_checked(host, shared, [gemm(64)])
    (marks,) = shared.glob("*.checked")
    marks.chmod(0o666)
    assert lengths_checked(host, shared, [gemm(64)]) == {64}
    for marks in shared.glob("*.checked"):
        marks.chmod(0o600)
        marks.write_bytes(marks.read_bytes()[1:])
    assert lengths_checked(host, shared, [gemm(64)]) == {64}
