"""A real autotuned to watch, and made-up records. Their times come from no GPU."""

import json
import os
import shutil
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from support import BUILD, PATIENCE_S, ROOT, Daemon, run, wait_until

FETCHED = ROOT / os.environ.get("FETCHED", "build/fetched")

GPU = "Test GPU sm_9.0 80GiB 132SM"
OTHER_GPU = "Older GPU sm_8.0 40GiB 108SM"
VERSIONS = {"cudaMajor": 13, "cublaslt": 130100, "cudnn": 91900}
ADMIN, READER = "admin-0123456789abcdef", "reader-0123456789abcdef"

# The k of a product chooses what the scripted worker does; see tests/scripted/script.h.
PLAIN, HOLD, FAIL, CRASH = 64, 65, 67, 68
SCRIPTED = ("--worker", f"{BUILD}/tests/scripted-worker")

Json = dict[str, Any]


class Watched(Daemon):
    """It has tokens, so that a test can write through its port."""

    def __init__(self, folder: Path, flags: Sequence[str], **env: str) -> None:
        self.folder = folder
        tokens = folder / "tokens"
        tokens.touch(0o600)
        tokens.write_text(f"admin {ADMIN}\nreader {READER}\n")
        flags = (*flags, "--token-file", str(tokens), "--tune-misses", "off")
        super().__init__(folder, flags, SCRIPT_FOLDER=str(folder), **env)

    def call(self, path: str, body: Json | bytes | None = None, **query: object) -> tuple[int, str]:
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        url = f"{self.url}{path}?{urllib.parse.urlencode(query)}"
        request = urllib.request.Request(url, data, {"Authorization": f"Bearer {ADMIN}"})
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            reply = opener.open(request, timeout=10 * PATIENCE_S)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, reply.read().decode()

    def ask(self, path: str, body: Json | bytes | None = None, **query: object) -> Json:
        status, text = self.call(path, body, **query)
        assert status in (200, 202), text
        return json.loads(text)

    def store(self, records: Iterable[Json]) -> None:
        self.ask("/v1/import", "".join(f"{json.dumps(one)}\n" for one in records).encode())

    def tune(self, *scripts: int) -> str:
        problems = [gemm(at + 1, k=k) for at, k in enumerate(scripts)]
        return self.ask("/v1/tune", {"problems": problems})["id"]

    def await_job(self, job: str) -> None:
        wait_until(lambda: self.ask(f"/v1/jobs/{job}").get("state") in ("DONE", "FAILED"))

    def atdb(self, *words: object) -> str:
        return run(BUILD / "bin/atdb", "--server", self.socket, *words)


def find_chromium() -> str | None:
    """Ubuntu's is a snap, which cannot use a profile in /tmp."""
    path = shutil.which("chromium")
    return None if not path or path.startswith("/snap/") else path


def gemm(m: int, n: int = 64, k: int = 64) -> Json:
    return {"gemm": {"m": m, "n": n, "k": k, "aType": "BF16"}}


def conv(n: int) -> Json:
    return {"conv": {"n": n, "c": 8, "k": 8, "input": [16, 16], "filter": [3], "dtype": "BF16"}}


def recipe(problem: Json, variant: int) -> Json:
    if "conv" in problem:
        return {"engine": {"index": variant}}
    return {"lt": {"algorithm": variant}}


def result(
    problem: Json,
    time_ns: int = 1000,
    default_ns: int = 2000,
    device: str = GPU,
    versions: Json = VERSIONS,
    **origin: object,
) -> Json:
    """The winner is algorithm or engine 7, and the library's pick is 1."""
    pick = {"recipe": recipe(problem, 1), "timeNs": default_ns, "libraryPick": True}
    winner = {"recipe": recipe(problem, 7), "timeNs": time_ns, "workspaceBytes": 1 << 20}
    return {
        "device": device,
        "key": {"versions": versions, "problem": problem},
        "origin": {"unixMs": 1_700_000_000_000, "host": "made-up", **origin},
        "result": {"candidates": [winner, pick], "defaultPick": pick},
    }


def with_wrong_default(record: Json, detail: str) -> Json:
    wrong = {"call": {"classic": True, "workspaceBytes": 32 << 20}, "detail": detail}
    return record | {"result": record["result"] | {"wrongDefaults": [wrong]}}


def miss(problem: Json, count: int = 1, device: str = GPU) -> Json:
    return {"device": device, "versions": VERSIONS, "problem": problem, "count": count}
