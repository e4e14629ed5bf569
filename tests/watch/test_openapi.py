"""The OpenAPI document, held against the daemon that serves it by schemathesis."""

import base64
import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import schemathesis

from support import ROOT
from watched import ADMIN, PLAIN, SCRIPTED, VERSIONS, conv, gemm, miss, recipe, result

EXAMPLES = os.environ.get("ATDB_TEST_EXAMPLES", "15")
SEED = os.environ.get("ATDB_TEST_SEED", "1")


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def operations(document):
    return {
        (method.upper(), path): operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }


def test_it_is_valid_and_has_the_routes_of_the_manual(start):
    document = start().ask("/openapi.json")
    schemathesis.openapi.from_dict(document).validate()
    table = (ROOT / "docs/reference/http.md").read_text().split("\n## ")[0]
    assert set(re.findall(r"`(GET|POST) (/[^`?]*)", table)) == set(operations(document))
    names = [operation["operationId"] for operation in operations(document).values()]
    assert len(set(names)) == len(names)


def sound_calls(daemon):
    """For each operation, its path's values, its query and its body."""
    job = daemon.tune(PLAIN)
    daemon.await_job(job)
    (row,) = daemon.ask("/v1/results")["rows"]
    device = row["device"]
    target = {"device": device, "versions": VERSIONS}
    older = {**VERSIONS, "cudnn": 91400}
    daemon.store(result(conv(2), device=device, versions=one) for one in (VERSIONS, older))
    digest = hashlib.sha256(b"zstd").digest()
    key = {"problem": {"chunk": {"sha256": base64.b64encode(digest).decode()}}}
    chunk = {"device": "Any GPU", "key": key, "chunk": {"zstd": base64.b64encode(b"zstd").decode()}}
    daemon.ask("/v1/records", {"records": [chunk]})
    return {
        "lookUp": ({}, {}, {**target, "problems": [gemm(1), gemm(2)], "withRecords": True}),
        "listDevices": ({}, {}, None),
        "listRecords": ({"id": device}, {"limit": 2}, None),
        "getRecord": ({"id": device, "hash": row["hash"]}, {}, None),
        "listRanges": ({"id": device}, {"cublaslt": "13.1.0"}, None),
        "findArtifact": ({}, {}, {"device": device, "cache": "triton", "name": "add"}),
        "getChunk": ({"sha256": digest.hex()}, {}, None),
        "searchRecords": ({}, {"q": "bf16", "sort": "speedup", "limit": 1}, None),
        "tune": ({}, {}, {"problem": gemm(5), "options": {"effort": "QUICK"}}),
        "getJob": ({"id": job}, {}, None),
        "cancelJob": ({"id": job}, {}, None),
        "getQueue": ({}, {}, None),
        "listWrongDefaults": ({}, {}, None),
        "cancelAll": ({}, {}, None),
        "clearMisses": ({}, {}, None),
        "reportMisses": ({}, {}, {"misses": [miss(gemm(6))]}),
        "listMisses": ({}, {"limit": 1}, None),
        "uploadRecords": ({}, {}, {"records": [result(gemm(7))]}),
        "exportRecords": ({}, {"format": "json"}, None),
        "importRecords": ({}, {"dry_run": "true"}, json.dumps(result(gemm(8))).encode()),
        "explain": ({}, {}, {**target, "problem": gemm(9)}),
        "compareVersions": ({"id": device}, {"from": "9.14.0", "to": "9.19.0"}, None),
        "retune": ({}, {"from": "9.14.0"}, {}),
        "deny": ({}, {}, {**target, "recipe": recipe(conv(2), 7), "reason": "hangs"}),
        "alias": ({}, {}, {"device": "Twin", "aliasOf": device, "force": True}),
        "deleteRecords": ({}, {"dry_run": "true"}, {"all": True}),
        "pruneRecords": ({}, {"cudnn": "9.14.0"}, {}),
        "verify": ({}, {}, None),
        "reportRun": ({}, {}, {"command": "python train.py", "callsHit": "3"}),
        "listRuns": ({}, {"limit": 1}, None),
        "getFleet": ({}, {}, None),
        "joinSharedFolder": ({}, {}, {"name": "team"}),
        "getHealth": ({}, {}, None),
        "getMetrics": ({}, {}, None),
        "getDashboard": ({}, {}, None),
        "getDashboardFile": ({"file": "main.js"}, {}, None),
        "getOpenApi": ({}, {}, None),
    }


def test_every_operation_succeeds_as_described(start):
    """Random requests seldom name a real device or job, so these are chosen to."""
    daemon = start(*SCRIPTED)
    schema = schemathesis.openapi.from_url(f"{daemon.url}/openapi.json")
    calls = sound_calls(daemon)
    for (method, path), described in operations(schema.raw_schema).items():
        if described["operationId"] == "openDashboard":  # only on a Unix socket
            continue
        in_path, query, body = calls.pop(described["operationId"])
        given = {"path_parameters": in_path, "query": query}
        if body is not None:
            given |= {"body": body, "media_type": next(iter(described["requestBody"]["content"]))}
        case = schema[path][method].Case(**given)
        reply = case.call_and_validate(headers={"Authorization": f"Bearer {ADMIN}"})
        assert reply.status_code in (200, 202), (path, reply.text)
    assert not calls


def test_schemathesis_finds_no_fault(start, tmp_path):
    daemon = start(*SCRIPTED)
    daemon.store([result(gemm(1)), result(conv(1))])
    here = Path(__file__).parent
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "--config-file",
        here / "schemathesis.toml",
    ]
    command += ["run", f"{daemon.url}/openapi.json", "--header", f"Authorization: Bearer {ADMIN}"]
    command += ["--max-examples", EXAMPLES, "--seed", SEED]
    env = {**os.environ, "SCHEMATHESIS_HOOKS": "hooks", "PYTHONPATH": str(here)}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert " error " not in daemon.log.read_text()
