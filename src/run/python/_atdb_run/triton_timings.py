"""The timings of @triton.autotune.

Stored timings stand in for the measurements alone, so all else happens as it would. Triton's own
cache skips the resetting of outputs, and fails on a key that JSON cannot hold.
"""

from __future__ import annotations

import functools
import importlib
import json
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from .helper import Sort, name_for
from .signals import is_from_signal_handler
from .triton import AUTOTUNING, CACHE, knobs

ADDRESS = re.compile(r" at 0x[0-9a-f]+")  # in the text of a function, and new in each process


class Timer:
    """Takes the place of an autotuner's own for one tuning. Only a timer sees the call's arguments,
    so it looks for stored timings when it is asked for the first."""

    def __init__(self, autotuner: Any, key: Any, configs: Sequence[Any]) -> None:
        self.autotuner, self.key, self.configs = autotuner, key, configs
        self.measure = autotuner._bench
        self.looked_at: float | None = None  # what came before, a job that restores pays too
        self.name: str | None = None
        self.stored: dict[int, Any] = {}  # by the identity of a configuration

    def __call__(self, *args: Any, config: Any, **kwargs: Any) -> Any:
        if self.looked_at is None:
            with CACHE.guarded():
                self.look_up(args, kwargs)
            self.looked_at = time.monotonic()
        if self.stored:
            return self.stored[id(config)]
        with AUTOTUNING.under_way():
            return self.measure(*args, config=config, **kwargs)

    def name_for_call(self, kwargs: dict[str, Any]) -> str:
        """What Triton's own key has, and the call's constants: one process may use a single value
        where the next job has another. The device is the artifact's."""
        module = sys.modules["triton.runtime.autotuner"]
        compiler = importlib.import_module("triton.compiler.compiler")
        kernel = self.autotuner.fn
        while not isinstance(kernel, module.JITFunction):
            kernel = kernel.fn
        given = {**self.autotuner.nargs, **kwargs}
        constants = [given.get(each.name) for each in kernel.params if each.is_constexpr]
        return name_for(
            f"{kernel.__name__}.autotune",
            module.triton_key(),
            compiler.make_backend(module.driver.active.get_current_target()).hash(),
            sorted(module.get_cache_invalidating_env_vars().items()),
            kernel.cache_key,
            str(self.key),
            [ADDRESS.sub("", str(each)) for each in constants],
            [str(config) for config in self.configs],
        )

    def can_launch(self, config: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        """What a kernel needs of the GPU can depend on any argument. This compiles and loads it, as
        its launch is about to."""
        configured = {**kwargs, **config.all_kwargs()}
        try:
            if config.pre_hook:  # it may give the arguments their shape
                config.pre_hook({**self.autotuner.nargs, **configured})
            kernel = self.autotuner.fn.run(*args, **{**configured, "warmup": True})
            if kernel is not None:
                kernel._init_handles()
        except Exception as error:  # timing meets it again, and deals with it as ever
            if is_from_signal_handler(error):
                raise
            return False
        return True

    def look_up(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.name = self.name_for_call(kwargs)
        if content := CACHE.get(self.name, Sort.TIMED).content:
            stored = dict(zip(map(id, self.configs), json.loads(content), strict=True))
            if self.can_launch(min(self.configs, key=lambda each: stored[id(each)]), args, kwargs):
                self.stored = stored
            else:
                CACHE.note_unused(self.name, Sort.TIMED)


def time_or_restore(
    autotuner: Any, key: Any, configs: Sequence[Any], benchmark: Callable[[], None]
) -> bool:
    """Whether it restored."""
    timer = autotuner._bench = Timer(autotuner, key, configs)
    try:
        benchmark()
    finally:
        vars(autotuner).pop("_bench", None)
    if timer.name and timer.looked_at and not timer.stored:
        with CACHE.guarded(TypeError):  # a job's own timer may give anything
            measured = json.dumps([autotuner.configs_timings[config] for config in configs])
            CACHE.put(timer.name, Sort.TIMED, measured.encode(), time.monotonic() - timer.looked_at)
    return bool(timer.stored)


def use_for_autotuning(module: Any) -> None:
    autotuner = module.Autotuner
    initialise, check_disk_cache, _ = (
        autotuner.__init__,
        autotuner.check_disk_cache,
        autotuner._bench,
    )

    @functools.wraps(initialise)
    def initialise_with_cache(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        with CACHE.guarded():
            self.caches_only_in_atdb = not self.cache_results
            if "TRITON_CACHE_AUTOTUNING" not in os.environ and not knobs().runtime.interpret:
                self.cache_results = True

    @functools.wraps(check_disk_cache)
    def check_caches(self: Any, key: Any, configs: Any, benchmark: Callable[[], None]) -> Any:
        through_atdb = functools.partial(time_or_restore, self, key, configs, benchmark)
        # A recording must hold all that its replay needs, whatever Triton's folder has.
        if getattr(self, "caches_only_in_atdb", False) or os.environ.get("ATDB_RUN_FROZEN") == "1":
            return through_atdb()
        return check_disk_cache(self, key, configs, through_atdb)

    autotuner.__init__, autotuner.check_disk_cache = initialise_with_cache, check_caches
