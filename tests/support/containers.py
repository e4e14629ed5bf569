"""Jobs under `atdb run`, each with a new home and temporary folder, as in a new container."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import NamedTuple

import pytest

from support import BUILD, PATIENCE_S, STANDIN, Daemon, run

ATDB = BUILD / "bin/atdb"
JOB = BUILD / "tests/job"  # tests/job/job.h has its steps
needs_root = pytest.mark.skipif(
    os.geteuid() != 0 or not all(folder.stat().st_mode & 1 for folder in ATDB.parents),
    reason="it needs root, and a build that other users can reach",
)


class Ran(NamedTuple):
    out: str
    err: str

    @property
    def summary(self):
        return json.loads(self.err.splitlines()[-1])

    @property
    def result(self):
        return json.loads(self.out.splitlines()[-1])


class Host:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def daemon(self, *flags, **env):
        daemon = Daemon(self.new_folder(), flags or ("--gpus", "none"), **env)
        self.stack.callback(lambda: daemon.process.poll() is None and daemon.stop())
        return daemon

    def environment(self, **env):
        home = self.new_folder()
        given = {"STANDIN_JOB_IS_LISTED": 1} if "STANDIN_BUSY_WHILE" in env else {}
        given |= {"HOME": home, "TMPDIR": home, "XDG_RUNTIME_DIR": home, "LD_LIBRARY_PATH": STANDIN}
        given |= {"PATH": os.environ["PATH"], "ATDB_PRIVATE_DIR": home / "private", **env}
        return {name: str(value) for name, value in given.items()}

    def start(self, *command, user=None, groups=(), **env):
        settings = self.environment(**env)
        identity = {"user": user, "group": user, "extra_groups": groups} if user else {}
        if user:
            self.folder.chmod(0o755)
            os.chown(settings["HOME"], user, user)
        process = subprocess.Popen(
            list(map(str, command)),
            env=settings,
            cwd=settings["HOME"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **identity,
        )
        stop = [ATDB, "stop"]
        unshared = {name: value for name, value in settings.items() if name != "ATDB_SHARED_DIR"}
        self.stack.callback(subprocess.run, stop, env=unshared, capture_output=True, **identity)
        self.stack.callback(process.kill)
        return process

    def call(self, *command, status=0, timeout_s=PATIENCE_S, **env):
        process = self.start(*command, **env)
        ran = Ran(*process.communicate(timeout=timeout_s))
        assert process.returncode == status, ran.out + ran.err
        return ran

    def steps(self, steps, *flags, **env):
        """Runs the tests' own job, with a private daemon unless the flags name another."""
        return self.call(ATDB, "run", *flags, "--", JOB, *steps, **env)

    def job(self, daemon, code, *flags, **env):
        """Runs Python code, and gives its summary in JSON unless a flag is "--text"."""
        server = ("--server", daemon.socket) if daemon else ()
        flags = (
            [flag for flag in flags if flag != "--text"]
            if "--text" in flags
            else ["--json", *flags]
        )
        return self.call(ATDB, "run", *server, *flags, "--", sys.executable, "-c", code, **env)


def atdb(daemon, *words):
    return run(ATDB, "--server", daemon.socket, *words)


def get(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers)) as reply:
        return json.load(reply)


def listed(daemon, *flags):
    return [json.loads(line) for line in atdb(daemon, "list", "--json", *flags).splitlines()]


@pytest.fixture
def host():
    """pytest's own folders can be too long for a socket's name."""
    with contextlib.ExitStack() as stack:
        # A run's helper outlives its job by a moment, and may still be writing.
        folder = tempfile.TemporaryDirectory(prefix="atdb-", ignore_cleanup_errors=True)
        yield Host(Path(stack.enter_context(folder)), stack)
