"""The start-up hook of `atdb run`. It hides any other sitecustomize, and so runs that too.

Every Python of the job runs this, however old, so it keeps to the plainest syntax.
"""

import os
import sys

if sys.hexversion >= 0x030A0000 and "ATDB_RUN_LIBRARY" in os.environ:
    try:  # noqa: SIM105 (contextlib takes a while to import)
        __import__("_atdb_run").watch_imports()
    except ImportError:  # a cleaner of /tmp has been here
        pass

_jobs_path = os.environ.pop("ATDB_RUN_PYTHONPATH", None)  # see src/preload/python_path.c
if _jobs_path is not None:
    os.environ["PYTHONPATH"] = _jobs_path
    if _jobs_path == os.environ.get("ATDB_RUN_PYTHON"):
        del os.environ["PYTHONPATH"]

_ours = sys.modules.pop(__name__)
_folder = os.path.dirname(os.path.abspath(__file__))
_places = [pair for pair in enumerate(sys.path) if os.path.abspath(pair[1]) == _folder]
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _folder]
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _ours)
    for _place in _places:
        sys.path.insert(*_place)
