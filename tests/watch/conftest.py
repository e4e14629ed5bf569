import contextlib
import tempfile
from pathlib import Path

import pytest

from watched import Watched


def _daemons():
    with contextlib.ExitStack() as stack:

        def start(*flags, **env):
            # pytest's own folders can be too long for a socket's name.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="atdb-"))
            daemon = Watched(Path(folder), flags or ("--gpus", "none"), **env)
            stack.callback(lambda: daemon.process.poll() == 0 or daemon.stop())
            return daemon

        yield start


start = pytest.fixture(_daemons, name="start")
start_shared = pytest.fixture(_daemons, name="start_shared", scope="module")
