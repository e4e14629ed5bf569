"""The outcome of Inductor's coordinate descent, the last stage of a kernel's `max-autotune`.

PyTorch's own entry for a kernel does not carry it to another job. A run keeps the first value that
it is given, which is where the descent began, and PyTorch 2.11 descends again after a hit anyway.
The job would then spend seconds on it, and could end on a kernel that sums in another order.
"""

from __future__ import annotations

import copy
import functools
import time
from typing import Any, NamedTuple

from .inductor import CACHE, Backend


class Entry(NamedTuple):
    cache: Any  # one of PyTorch's remote caches
    key: str


def entry_for(autotuner: Any) -> Entry | None:
    """Beside the kernel's own entry. None unless that is in our cache."""
    autotune_cache = getattr(autotuner.save_cache_hook, "__self__", None)
    remote = getattr(autotune_cache, "remote_cache", None)
    if not remote:
        return None
    cache, key = remote
    return Entry(cache, f"{key}-descent") if isinstance(cache.backend, Backend) else None


def restore(autotuner: Any, start: Any, stored: dict[str, Any]) -> Any:
    config = copy.deepcopy(start)
    config.kwargs = stored["kwargs"]
    config.num_warps, config.num_stages = stored["num_warps"], stored["num_stages"]
    config.found_by_coordesc = True
    if autotuner.fn.fn is None:  # it came from a pickle
        autotuner.fn = autotuner._reload_kernel().fn
    with autotuner.lock:
        return autotuner._precompile_config(config).make_launcher()


def describe(config: Any, seconds: float) -> dict[str, Any]:
    return {
        "kwargs": config.kwargs,
        "num_warps": config.num_warps,
        "num_stages": config.num_stages,
        "time_taken_ms": int(1000 * seconds),
    }


def share_outcomes(module: Any) -> None:
    stock = module.CachingAutotuner._coordinate_descent_tuning

    @functools.wraps(stock)
    def descend(self: Any, launcher: Any, /, *args: Any, **kwargs: Any) -> Any:
        entry = None
        with CACHE.guarded():
            entry = entry_for(self)
            if entry and (stored := entry.cache.get(entry.key)):
                return restore(self, launcher.config, stored)
        began = time.monotonic()
        winner = stock(self, launcher, *args, **kwargs)
        if entry:
            with CACHE.guarded():
                entry.cache.put(entry.key, describe(winner.config, time.monotonic() - began))
        return winner

    module.CachingAutotuner._coordinate_descent_tuning = descend
