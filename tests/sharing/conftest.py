import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from containers import host  # noqa: F401

from support import wait_until


@pytest.fixture
def shared(host):  # noqa: F811
    """ATDB_TEST_MOUNT names a folder on another file system, for trying that."""
    within = os.environ.get("ATDB_TEST_MOUNT", host.folder)
    folder = tempfile.TemporaryDirectory(dir=within, ignore_cleanup_errors=True)
    return Path(host.stack.enter_context(folder))


@pytest.fixture
def redis(host):  # noqa: F811
    socket = host.folder / "redis"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    server = host.stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    host.stack.callback(server.terminate)
    wait_until(socket.exists)
    return f"unix:{socket}"
