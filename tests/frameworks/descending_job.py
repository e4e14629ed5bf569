"""Runs Inductor's tuning of one kernel, which is fastest at the block size that it is given.

Only compiling and timing are made up, since they need a GPU.
"""

import json
import os
import sys
from types import SimpleNamespace

import triton
from standin_gpu import use_gpu
from torch._guards import TracingContext, tracing
from torch._inductor.runtime.hints import DeviceProperties, HeuristicType
from torch._inductor.runtime.triton_heuristics import CachingAutotuner, check_autotune_cache

fastest = int(sys.argv[1])
timed = []


class Launcher(SimpleNamespace):
    __hash__ = object.__hash__
    n_regs = n_spills = shared = 0
    cache_hash = "0"


class Autotuner(CachingAutotuner):
    def _precompile_config(self, config):
        return SimpleNamespace(make_launcher=lambda: Launcher(config=config))

    def bench(self, launcher, *_, **__):
        timed.append(launcher)
        return 1 + abs(launcher.config.kwargs["XBLOCK"] - fastest)


use_gpu()

meta = {"backend_hash": "1", "coordinate_descent_tuning": True}
filename = os.path.join(os.environ["HOME"], "kernel.py")
start = triton.Config({"XBLOCK": 128}, num_warps=4, num_stages=1)
_, cache, _ = check_autotune_cache([start], filename, meta)
with tracing(TracingContext(None) if "compiling" in sys.argv else None):
    cache.save(start, 7 * 10**9)  # as the stage before the descent does, with its time
device = DeviceProperties("cuda", 0, 132, 90, max_threads_per_block=1024, warp_size=32)
autotuner = Autotuner(
    SimpleNamespace(fn=print, src="", __name__="kernel"),
    {"device": device},
    [start],
    cache.save,
    [],
    False,
    HeuristicType.POINTWISE,
    size_hints={"x": 1 << 20},
    inductor_meta=meta,
    filename=filename,
)
config = autotuner.coordinate_descent_tuning(Launcher(config=start)).config
outcome = {"block": config.kwargs["XBLOCK"], "final": config.found_by_coordesc}
print(json.dumps({**outcome, "timed": bool(timed)}))
