"""Runs the jobs of tests/frameworks, with each Python that `make test-frameworks` names."""

import json
import os
from pathlib import Path

import pytest
from containers import ATDB, atdb

JOBS = Path(__file__).parents[1] / "frameworks"
PYTHONS = os.environ["ATDB_TEST_PYTHONS"].split()
PATIENCE_S = 600


@pytest.fixture(params=PYTHONS, ids=lambda python: Path(python).parents[1].name)
def job(request, host):
    daemon = host.daemon()

    def run(script, *words, steered=True, before=(), flags=(), noted=False, **env):
        source = () if "--map" in flags else ("--server", daemon.socket)
        launcher = (ATDB, "run", "--json", *source, *flags, "--") if steered else ()
        if "triton" not in script:  # PyTorch must not find the stand-in's libraries
            env.setdefault("LD_LIBRARY_PATH", "")
        command = (*launcher, *before, request.param, JOBS / script, *words)
        ran = host.call(*command, timeout_s=PATIENCE_S, **env)
        assert "Traceback" not in ran.err and noted == bool(steered and ran.summary["notes"]), (
            ran.err
        )
        return ran

    run.daemon, run.python = daemon, request.param
    return run


def stored_artifacts(daemon):
    """Each with the label that begins its name."""
    records = map(json.loads, atdb(daemon, "export", "--format", "json", "-").splitlines())
    return [
        (each["key"]["problem"]["artifact"]["name"].partition("/")[0], each["artifact"])
        for each in records
        if "artifact" in each
    ]


def seconds_to_build(daemon):
    artifacts = stored_artifacts(daemon)
    assert artifacts
    return sum(int(artifact.get("buildMs", 0)) for _, artifact in artifacts) / 1000
