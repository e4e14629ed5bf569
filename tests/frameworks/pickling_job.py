"""Pickles a kernel's autotuning cache into a file, as Inductor does in a graph, and loads it."""

import json
import pickle
import sys
from pathlib import Path

from torch._inductor.runtime.autotune_cache import AutotuneCache

path = Path(sys.argv[1])
if not path.exists():
    cache = AutotuneCache.create({"backend_hash": "1"}, str(path.with_suffix(".py")), "2")
    path.write_bytes(pickle.dumps(cache))
print(json.dumps({"remote": bool(pickle.loads(path.read_bytes()).remote_cache)}))
