"""What Inductor's artifacts took to build and take to load, for the estimate of the time saved."""

from __future__ import annotations

import functools
import importlib
import re
import time
from typing import Any

from .helper import HELPER, Cache, Verb

graph_arrivals: list[float] = []  # when the helper gave this process each graph


def build_seconds(value: bytes) -> float:
    """PyTorch records the build time at the end of each cache entry."""
    found = re.search(rb'"time_taken_ms": (\d+)', value[-400:])
    return int(found[1]) / 1000 if found else 0


def autotuning_seconds(value: bytes) -> float:
    """`max-autotune` also tunes kernels while it compiles a graph, to compare its choices. That
    time belongs to the graph: a job that restores the graph never asks for those kernels."""
    is_compiling = importlib.import_module("torch._guards").TracingContext.try_get()
    return 0 if is_compiling else build_seconds(value)


def note_graph_arrival() -> None:
    graph_arrivals.append(time.monotonic())


def watch_loading(cache: Cache, owner: type, name: str) -> None:
    """`name` is the static method that looks a graph up and loads it. Loading evaluates its
    guards, and builds any of its C++ that was not restored, which can take most of what it saves.
    """
    with cache.guarded(AttributeError):  # an estimate is not worth losing the cache for
        stock = getattr(owner, name)

        @functools.wraps(stock)
        def load(*args: Any, **kwargs: Any) -> Any:
            earlier = len(graph_arrivals)
            loaded = stock(*args, **kwargs)
            if len(graph_arrivals) > earlier:
                HELPER.ask(Verb.LOADED, build_s=time.monotonic() - graph_arrivals[earlier])
            return loaded

        setattr(owner, name, staticmethod(load))
