"""A stand-in GPU whose library picks a wrong kernel by itself."""

import json
import re
import time
import urllib.request

from containers import ATDB, JOB

from support import PATIENCE_S, STANDIN

SPLITS = {"STANDIN_PICK_DROPS_AT": "200"}
CLASSIC = {"STANDIN_CLASSIC_DROPS_AT": "200"}
ENGINE = {"STANDIN_FAULT": "first:drops-tail"}
DETERMINISTIC = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
GEMM, LINEAR, CONV = "gemm m=16 n=8 k=200", "linear m=16 n=8 k=200", "conv size=4"
FLAGS = ("--m", 16, "--n", 8, "--dtype", "bf16")
RANGE = ("--m", 16, "--n", "8:64", "--k", 200, "--dtype", "bf16", "--effort", "quick")


def launches_in(log):
    """The kernels that a STANDIN_LOG shows, in order."""
    return re.findall(r"^((?:matmul|execute) .*) pid=", log.read_text(), re.MULTILINE)


class Site:
    """A daemon, and jobs and commands on its GPU."""

    def __init__(self, host, fault, idle_tuning="off"):
        self.host, self.fault = host, fault
        self.daemon = host.daemon("--libs", STANDIN, "--tune-misses", idle_tuning, **fault)

    def atdb(self, *words, **more):
        return self.host.call(ATDB, "--server", self.daemon.socket, *words, **self.fault, **more)

    def run(self, *steps, flags=("--json",), **more):
        """The job exits with 1 at a wrong result."""
        return self.atdb("run", *flags, "--", JOB, *steps, **more)

    def get(self, route):
        with urllib.request.urlopen(self.daemon.url + route, timeout=PATIENCE_S) as reply:
            return reply.read().decode()

    def wrong(self):
        return json.loads(self.get("/v1/wrong-defaults")).get("problems", [])

    def await_checks(self, count):
        deadline = time.monotonic() + PATIENCE_S
        while f"atdb_defaults_checked_total {count}\n" not in self.get("/metrics"):
            assert time.monotonic() < deadline, self.daemon.log.read_text()
            time.sleep(0.05)
        while "atdb_tasks_running 0\n" not in self.get("/metrics"):
            assert time.monotonic() < deadline
            time.sleep(0.05)
