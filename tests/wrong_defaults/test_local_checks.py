"""The checks of `atdb run --tune`, beside a daemon that cannot make them itself."""

import json

from containers import ATDB, JOB, get, needs_root
from faulty import DETERMINISTIC, GEMM, SPLITS, Site


def run(host, daemon, *steps, flags=("--tune",), **more):
    return host.call(ATDB, "--server", daemon.socket, "run", *flags, "--", JOB, *steps, **more)


def singles(daemon):
    return get(daemon.url + "/v1/misses?singly=1").get("misses", [])


def test_checks_that_pass_are_remembered_until_a_new_call_is_reported(host):
    daemon = host.daemon()
    run(host, daemon, "gemm m=16 n=8 k=208 shapes=5", **DETERMINISTIC)
    assert [miss.get("checked") for miss in singles(daemon)] == [True] * 5
    run(host, daemon, "linear m=16 n=8 k=208 workspace=1024", flags=(), **DETERMINISTIC)
    assert sum(not miss.get("checked") for miss in singles(daemon)) == 1


@needs_root
def test_a_finding_is_said_though_the_daemon_will_not_take_it(host):
    daemon = host.daemon("--gpus", "none", "--write-group", "root")
    (host.folder / daemon.log.parent).chmod(0o755)
    ran = run(host, daemon, GEMM, status=1, user=61001, **SPLITS, **DETERMINISTIC)
    assert "WRONG DEFAULT" in ran.err and "Later runs will be too" in ran.err
    flags = ("--tune", "--json")
    ran = run(host, daemon, GEMM, flags=flags, status=1, user=61001, **SPLITS, **DETERMINISTIC)
    assert (ran.summary["wrong_defaults"], len(ran.summary["warnings"])) == (1, 1)


def test_with_json_a_finding_follows_the_summary_as_an_object(host):
    daemon, flags = host.daemon(), ("--tune", "--json")
    first = run(host, daemon, GEMM, flags=flags, status=1, **SPLITS)
    summary, late = (json.loads(line) for line in first.err.splitlines() if line.startswith("{"))
    assert "WRONG DEFAULT" not in first.err and summary["wrong_defaults"] == 0
    (known,) = run(host, daemon, GEMM, flags=flags, **SPLITS).summary["wrong_default_problems"]
    assert late == {
        "after_job": True,
        "wrong_defaults": 1,
        "wrong_default_problems": [known | {"replaced": False}],
        "warnings": [],
    }


def test_a_deterministic_job_is_told_when_nobody_will_check(host):
    daemon = host.daemon()
    assert "--local --misses" in run(host, daemon, GEMM, flags=(), **DETERMINISTIC).err
    host.call(ATDB, "--server", daemon.socket, "tune", "--local", "--misses")
    assert "--misses" not in run(host, daemon, GEMM, flags=(), **DETERMINISTIC).err
    checked = Site(host, {}, idle_tuning="on").run(GEMM, flags=(), **DETERMINISTIC)
    assert "--misses" not in checked.err


def test_a_recording_is_said_to_lack_what_was_found_after_its_job(host):
    daemon, path = host.daemon(), host.folder / "job.atdb"
    flags = ("--tune", "--record", path)
    assert "record it again" in run(host, daemon, GEMM, flags=flags, status=1, **SPLITS).err
    assert "record it again" not in run(host, daemon, GEMM, flags=flags, **SPLITS).err
    host.steps([GEMM], "--map", path, **SPLITS)
