import subprocess

import pytest
from containers import host  # noqa: F401

from support import wait_until


@pytest.fixture
def shared(host):  # noqa: F811
    return host.new_folder()


@pytest.fixture
def redis(host):  # noqa: F811
    socket = host.folder / "redis"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""]
    server = host.stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    host.stack.callback(server.terminate)
    wait_until(socket.exists)
    return f"unix:{socket}"
