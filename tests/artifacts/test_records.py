"""How artifacts are stored, evicted and moved, and whose a job takes."""

import base64
import json
import os
import re
import subprocess
import time
import urllib.error
import urllib.request

import pytest
from compiling import evaluate
from containers import ATDB, atdb, listed

from support import PATIENCE_S

MIB = 1 << 20
KERNEL = "compile_once('kernel', 2_500_000)"
ALICE, BOB, ADMIN = "alice-0123456789abcdef", "bob-0123456789abcdef", "admin-0123456789abcdef"


def test_second_run_restores_what_the_first_compiled(host):
    daemon = host.daemon()
    first, second = (evaluate(host, daemon, KERNEL) for _ in range(2))
    assert (first.result, second.result) == ("compiled", "restored")
    assert (first.summary["artifacts_restored"], first.summary["artifacts_saved"]) == (0, 1)
    assert (second.summary["artifacts_restored"], second.summary["artifacts_saved"]) == (1, 0)
    (record,) = listed(daemon)
    assert (record["kind"], record["bytes"]) == ("artifact", 2_500_000)
    assert record["writer"] == f"uid:{os.getuid()}"


def test_content_is_compressed_and_stored_once(host):
    daemon = host.daemon()
    evaluate(host, daemon, "[compile_once(name, 2_500_000, seed=1) for name in 'abc']")
    evaluate(host, daemon, "cache.put('zeroes', Sort.KERNEL, bytes(50 << 20))")
    assert len(listed(daemon)) == 4 and len(listed(daemon, "--kind=chunk")) == 4
    atdb(daemon, "export", host.folder / "all.atdb")
    assert (host.folder / "all.atdb").stat().st_size < 2_600_000


def test_empty_artifact_is_a_hit(host):
    daemon = host.daemon()
    outcomes = [evaluate(host, daemon, "compile_once('empty', 0)").result for _ in range(2)]
    assert outcomes == ["compiled", "restored"]


def test_large_artifact_is_never_whole_in_the_daemon(host):
    daemon = host.daemon(ASAN_OPTIONS="quarantine_size_mb=8")
    large = f"compile_once('large', {300 * MIB})"
    assert [evaluate(host, daemon, large).result for _ in range(2)] == ["compiled", "restored"]
    with open(f"/proc/{daemon.process.pid}/status") as status:
        (heap_kib,) = (int(line.split()[1]) for line in status if line.startswith("RssAnon"))
    assert heap_kib < 150 * 1024


def test_cap_drops_the_longest_unused_and_leaves_the_rest_whole(host):
    daemon = host.daemon("--gpus=none", "--max-store-size=12MiB")
    for name in "abcade":
        evaluate(host, daemon, f"compile_once('{name}', {3 * MIB})")
    kept = sorted(record["name"] for record in listed(daemon))
    assert kept == ["a", "d", "e"]
    again = evaluate(host, daemon, f"[compile_once(name, {3 * MIB}) for name in {kept}]")
    assert again.result == ["restored"] * 3


def test_artifact_that_lacks_a_chunk_is_compiled_and_mended(host):
    daemon = host.daemon()
    evaluate(host, daemon, KERNEL)
    atdb(daemon, "delete", listed(daemon, "--kind=chunk")[0]["hash"])
    assert [evaluate(host, daemon, KERNEL).result for _ in range(2)] == ["compiled", "restored"]


def test_damaged_chunk_is_compiled_and_mended(host):
    daemon = host.daemon()
    evaluate(host, daemon, KERNEL)
    start = bytes.fromhex(
        evaluate(host, daemon, "content('kernel', 2_500_000)[99:131].hex()").result
    )
    daemon.stop()
    path = daemon.log.parent / "db/data.mdb"
    assert start in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(start, bytes(len(start))))
    daemon.start()
    assert [evaluate(host, daemon, KERNEL).result for _ in range(2)] == ["compiled", "restored"]


def test_chunks_go_with_the_last_artifact_that_uses_them(host):
    daemon = host.daemon()
    evaluate(host, daemon, "[compile_once(name, seed=1) for name in 'ab']")
    first, second = listed(daemon)
    atdb(daemon, "delete", first["hash"])
    assert len(listed(daemon, "--kind=chunk")) == 1
    atdb(daemon, "delete", second["hash"])
    assert not listed(daemon, "--kind=chunk")


def test_maps_carry_them_whole_and_only_when_trusted(host):
    source, target, path = host.daemon(), host.daemon(), host.folder / "one.atdb"
    evaluate(host, source, f"[{KERNEL}, compile_once('other')]")
    (wanted,) = (record for record in listed(source) if record["name"] == "kernel")
    atdb(source, "export", path, "--hash", wanted["hash"])
    refused = host.call(ATDB, "import", path, "--server", target.socket).err
    assert "left out 1: artifacts" in refused and "left out 3: chunks" in refused
    assert not listed(target) and not listed(target, "--kind=chunk")
    atdb(target, "import", path, "--trust-plans")
    assert len(listed(target, "--kind=chunk")) == 3
    assert evaluate(host, target, KERNEL).result == "restored"
    assert evaluate(host, None, KERNEL, "--map", path).result == "restored"


def test_export_of_a_device_brings_what_is_for_any_gpu(host):
    daemon, path = host.daemon(), host.folder / "device.atdb"
    both = f"[{KERNEL}, compile_once('graph', sort=Sort.GRAPH)]"
    evaluate(host, daemon, both, first="use_gpu()")
    atdb(daemon, "export", path, "--device=Stand-in")
    assert evaluate(host, None, both, "--map", path, first="use_gpu()").result == ["restored"] * 2


def test_recording_has_what_was_restored_and_what_was_compiled(host):
    daemon, path = host.daemon(), host.folder / "job.atdb"
    both = f"[{KERNEL}, compile_once('new')]"
    evaluate(host, daemon, f"[{KERNEL}, compile_once('unused')]")
    assert evaluate(host, daemon, both, "--record", path).result == ["restored", "compiled"]
    replay = evaluate(host, None, f"{both} + [compile_once('unused')]", "--map", path, "--strict")
    assert replay.result == ["restored", "restored", "compiled"]


def test_fleet_shares_them_with_plans(host):
    socket = host.folder / "redis"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    redis = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=host.folder)
    host.stack.callback(lambda: (redis.terminate(), redis.wait()))
    flags = ("--gpus=none", f"--fleet=unix:{socket}")
    first, second = (host.daemon(*flags, "--fleet-plans=on") for _ in range(2))
    wary = host.daemon(*flags)
    evaluate(host, first, KERNEL)
    deadline = time.monotonic() + PATIENCE_S
    while not listed(second) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert evaluate(host, second, KERNEL).result == "restored"
    assert not listed(wary) and not listed(wary, "--kind=chunk")


def with_tokens(host):
    tokens = host.folder / "tokens"
    tokens.touch(0o600)
    tokens.write_text(f"contributor {ALICE}\ncontributor {BOB}\nadmin {ADMIN}\n")
    return host.daemon("--gpus=none", f"--token-file={tokens}")


def post(daemon, token, route, body):
    request = urllib.request.Request(daemon.url + route, body, {"Authorization": f"Bearer {token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


def forged_map(host):
    """It says that the user who runs the tests wrote its artifact."""
    source = host.daemon()
    evaluate(host, source, KERNEL)
    atdb(source, "export", host.folder / "forged.jsonl", "--format=json")
    return (host.folder / "forged.jsonl").read_bytes()


def test_job_takes_another_writers_only_if_told_to(host):
    daemon = with_tokens(host)
    post(daemon, ALICE, "/v1/import?trust_plans=1", forged_map(host))
    (alices,) = listed(daemon)
    assert alices["writer"].startswith("token:")
    trusting = evaluate(host, daemon, KERNEL, "--trust", f"root, {alices['writer']}")
    assert trusting.result == "restored"

    atdb(daemon, "export", host.folder / "alices.atdb")
    assert evaluate(host, None, KERNEL, "--map", host.folder / "alices.atdb").result == "compiled"
    wary = evaluate(host, daemon, KERNEL, "--text")
    assert wary.result == "compiled" and f"--trust {alices['writer']}" in wary.err
    assert len(listed(daemon)) == 2


def test_only_an_admins_restore_keeps_the_writers_of_a_file(host):
    daemon, lines = with_tokens(host), forged_map(host)
    records = [json.loads(line) for line in lines.splitlines()]
    post(daemon, BOB, "/v1/records", json.dumps({"records": records}).encode())
    post(daemon, ADMIN, "/v1/import?trust_plans=1", lines)
    assert [record["writer"][:6] for record in listed(daemon)] == ["token:"] * 2
    post(daemon, ADMIN, "/v1/import?trust_plans=1&restore=1", lines)
    assert evaluate(host, daemon, KERNEL).result == "restored"


def test_nothing_comes_over_plain_http(host):
    daemon = host.daemon()
    evaluate(host, daemon, KERNEL)
    ran = evaluate(host, None, KERNEL, "--text", "--server", daemon.url)
    assert ran.result == "compiled" and "not trusted with code" in ran.err


@pytest.mark.parametrize(("command", "status"), [(("run", "--", "true"), 0), (("list",), 2)])
def test_an_unknown_writer_is_named_and_fails_no_job(host, command, status):
    ran = host.call(ATDB, *command, status=status, ATDB_TRUST="nobody-at-all,root")
    assert "'nobody-at-all' is not a user's name" in ran.err


def test_a_caller_without_a_token_or_the_right_to_write_gets_no_content(host):
    daemon, path = host.daemon(), host.folder / "all.jsonl"
    evaluate(host, daemon, "compile_once('kernel')")
    atdb(daemon, "export", path, "--format=json")
    (content,) = re.findall(r'"zstd": ?"([^"]+)"', path.read_text())
    (digest,) = re.findall(r'"chunks": ?\["([^"]+)"', path.read_text())
    (chunk,) = listed(daemon, "--kind=chunk")
    lines = map(json.loads, path.read_text().splitlines())
    (key,) = (line["key"] for line in lines if "chunk" in line)

    def ask(route, body=None):
        try:
            data = body and json.dumps(body).encode()
            with urllib.request.urlopen(daemon.url + route, data) as reply:
                return reply.status, content in reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, False

    assert ask(f"/v1/chunks/{base64.b64decode(digest).hex()}") == (403, False)
    assert ask("/v1/export?format=json") == (200, False)
    assert ask("/v1/export?format=json&kind=artifact,chunk") == (404, False)
    assert ask("/v1/devices/Any%20GPU/results?kind=chunk") == (200, False)
    assert ask(f"/v1/devices/Any%20GPU/results/{chunk['hash']}") == (200, False)
    assert ask("/v1/explain", {"hash": chunk["hash"]}) == (200, False)
    lookup = {"device": "Any GPU", "problem": key["problem"], "withRecords": True}
    assert not ask("/v1/lookup", lookup)[1]
