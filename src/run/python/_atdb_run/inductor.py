"""torch.compile's graphs and kernel autotuning, as the backend of PyTorch's remote caches.

The caches are turned on where PyTorch asks whether to use them, and not in its configuration. That
is part of cache keys and of generated code, which must stay what they are without us.
"""

from __future__ import annotations

import base64
import functools
import importlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from . import cpu_loops, donation, extensions, frame_stack, graph_keys, sizes, switches, time_saved
from .helper import Cache, Sort, name_for

CACHE = Cache("inductor", "torch")
HIDDEN_KEY = "atdb_remote_key"

# One key can have graphs for several ranges of sizes, and with loops for several CPUs. A remote
# cache holds one value for a key, so the others get keys of their own.
MOST_VARIANTS = 8
latest_variant: dict[str, str] = {}
own_variants: set[str] = set()  # the names of those that this process has compiled, and has at hand
traces_in_hand: list[str] = []  # the name of one that `get` has given, until PyTorch takes it up


def inductor_config() -> Any:
    return importlib.import_module("torch._inductor.config")


def autograd_config() -> Any:
    return importlib.import_module("torch._functorch.config")


def sort_of_graphs() -> Sort:
    config = inductor_config()
    timed = config.max_autotune or config.max_autotune_gemm or config.max_autotune_pointwise
    return Sort.TIMED if timed else Sort.GRAPH


class Backend:
    def __init__(
        self,
        label: str,
        sort: Callable[[], Sort],
        seconds_of: Callable[[bytes], float] = time_saved.build_seconds,
    ) -> None:
        self.label, self.sort, self.seconds_of = label, sort, seconds_of
        self.for_other_cpus: set[str] = set()  # keys under which `get` found such a graph

    def name_of(self, key: str) -> str | None:
        """None if it may not be shared. PyTorch's key also lacks Python's version, which pickles
        depend on, and the host's vector width, which generated C++ does."""
        facts = graph_keys.facts_for(key)
        if facts is None:
            return None
        # Read now, since a traced graph that hits loads its parts without making their keys.
        settings = switches.of_inductor() if self.label == "graph" else []
        if self.label != "autotune":
            settings += sizes.facts()
        cpu = importlib.import_module("torch.backends.cpu").get_cpu_capability()
        return name_for(self.label, key, sys.version_info[:2], cpu, *facts, *settings)

    def get(self, key: str) -> bytearray | None:
        with CACHE.guarded():
            name = self.name_of(key)
            if name and (content := CACHE.get(name, self.sort()).content):
                if graph := cpu_loops.without_heading(content):
                    if self.label == "autograd":
                        traces_in_hand[:] = [name]
                    return graph
                self.for_other_cpus.add(key)
        return None

    def is_own(self, key: str) -> bool:
        with CACHE.guarded():
            return self.name_of(key) in own_variants
        return False

    def note_unused(self, key: str) -> None:
        if self.label == "autograd":
            traces_in_hand.clear()
        with CACHE.guarded():
            if name := self.name_of(key):
                CACHE.note_unused(name, self.sort())

    def put(self, key: str, value: bytes) -> None:
        """A graph goes where the search for it ended: at a free place, or at one that failed."""
        with CACHE.guarded():
            if name := self.name_of(latest_variant.get(key, key)):
                own_variants.add(name)
                CACHE.put(name, self.sort(), cpu_loops.with_heading(value), self.seconds_of(value))


def attach(remote_cache: Any, name: str, ours: Backend, has_own: Callable[[], object]) -> None:
    """A job that turns a remote cache on by itself means its Redis."""
    cache = getattr(remote_cache, name)
    if cache.backend_override_cls is None:
        cache.backend_override_cls = lambda: (
            remote_cache.RedisRemoteCacheBackend(name) if has_own() else ours
        )


def offer_local_hit(remote: Any, key: str, content: bytes) -> None:
    """What PyTorch's folder had already may be new to us. Under what load it was timed is unknown,
    and so are the processor that any loops were written for, the settings and bounds that a graph
    was traced under, and what a backward graph overwrites."""
    backend = remote.backend
    with CACHE.guarded():
        name = backend.name_of(remote._get_key(key))
        is_fit = backend.sort() == Sort.GRAPH and not (
            cpu_loops.has_loops(content)
            or sizes.facts()
            or donation.is_backward(graph_keys.facts_for(key) or ())
        )
        # Asking also puts an artifact that we do have into the run's recording.
        if name and is_fit and CACHE.lacks(name, Sort.GRAPH) and backend.label == "graph":
            value = {"data": base64.b64encode(content).decode(), "time_taken_ms": 0}
            CACHE.put(name, Sort.GRAPH, json.dumps(value).encode())


def with_variants(stock: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    def candidates(cls: Any, local: bool, remote: Any, key: str) -> Iterator[Any]:
        if not isinstance(getattr(remote, "backend", None), Backend):
            yield from stock(cls, local, remote, key)
            return
        for candidate in stock(cls, local, None, key):
            try:
                yield candidate
            except GeneratorExit:  # its guards hold
                offer_local_hit(remote, key, candidate[1])
                raise
        for index in range(MOST_VARIANTS):
            variant = f"{key}-{index}" if index else key
            remote_key = remote._get_key(variant)
            if remote.backend.is_own(remote_key):
                continue
            latest_variant[remote._get_key(key)] = remote_key
            if found := list(stock(cls, False, remote, variant)):
                time_saved.note_graph_arrival()
                yield from found
            elif remote_key not in remote.backend.for_other_cpus:
                return
            remote.backend.note_unused(remote_key)

    return candidates


@functools.cache
def attach_all() -> None:
    remote_cache = importlib.import_module("torch._inductor.remote_cache")
    for name in ("_get_key", "backend_override_cls"):
        getattr(remote_cache.RedisRemoteCache, name)
    attach(
        remote_cache,
        "RemoteFxGraphCache",
        Backend("graph", sort_of_graphs),
        lambda: inductor_config().fx_graph_remote_cache,
    )
    attach(
        remote_cache,
        "RemoteAOTAutogradCache",
        Backend("autograd", sort_of_graphs),
        lambda: autograd_config().enable_remote_autograd_cache,
    )
    attach(
        remote_cache,
        "RemoteAutotuneCache",
        Backend("autotune", lambda: Sort.TIMED, time_saved.autotuning_seconds),
        lambda: inductor_config().autotune_remote_cache,
    )


@functools.cache
def attach_variants() -> None:
    guarded_cache = importlib.import_module("torch._inductor.codecache").GuardedCache
    stock = guarded_cache.iterate_over_candidates.__func__
    parameters = stock.__code__.co_varnames[: stock.__code__.co_argcount]
    if parameters != ("cls", "local", "remote_cache", "key"):
        raise TypeError(f"iterate_over_candidates takes {parameters}")
    guarded_cache.iterate_over_candidates = classmethod(with_variants(stock))


def may_step_in() -> bool:
    """Unless the job has a Redis of its own, or has turned all caches off."""
    has_redis = any(name.startswith("TORCHINDUCTOR_REDIS") for name in os.environ)
    return CACHE.is_on and not has_redis and not inductor_config().force_disable_caches


def turn_on(module: Any, question: str, is_open: Callable[..., object]) -> None:
    """Answers yes to PyTorch's question wherever the job has left that open."""
    stock = getattr(module, question)

    @functools.wraps(stock)
    def answer(*args: Any, **kwargs: Any) -> Any:
        with CACHE.guarded():
            if may_step_in() and is_open(*args, **kwargs):
                attach_all()
                attach_variants()
                return True
        return stock(*args, **kwargs)

    setattr(module, question, answer)


def caches_graphs() -> bool:
    config = inductor_config()
    return config.fx_graph_remote_cache is None and config.fx_graph_cache


def use_for_graphs(module: Any) -> None:
    turn_on(module, "should_use_remote_fx_graph_cache", caches_graphs)


def watch_graphs(module: Any) -> None:
    graph_keys.watch(CACHE, module, "compiled_fx_graph_hash", graph_keys.facts_after_tracing)
    time_saved.watch_loading(CACHE, module.FxGraphCache, "load_with_key")


def watch_patterns(module: Any) -> None:
    extensions.watch_patterns(module)


def watch_backends(module: Any) -> None:
    extensions.watch_backends(module)
    with CACHE.guarded(AttributeError):  # speed is not worth losing the cache for
        for compiler in (module.compile_fx, module.compile_fx_backward):
            frame_stack.reserve_room_below(compiler)


def use_for_autograd(module: Any) -> None:
    def is_open() -> bool:
        config = autograd_config()
        unset = config.enable_remote_autograd_cache is None
        return unset and config.enable_autograd_cache and caches_graphs()

    graph_keys.watch(CACHE, module, "autograd_cache_key", graph_keys.facts_before_tracing)
    time_saved.watch_loading(CACHE, module.AOTAutogradCache, "try_load")
    turn_on(module, "should_use_remote_autograd_cache", is_open)


def hide_from_pickles(autotune_cache: Any) -> None:
    """A kernel's autotuning cache is pickled into its graph. If that named a remote cache, a job
    without us that shares PyTorch's folder would look for a Redis, and print tracebacks."""
    get_state, set_state = autotune_cache.__getstate__, autotune_cache.__setstate__

    def get_hidden_state(self: Any) -> dict[str, Any]:
        state: dict[str, Any] = get_state(self)
        with CACHE.guarded():
            if state["remote_cache"] and isinstance(self.remote_cache[0].backend, Backend):
                return {**state, "remote_cache": None, HIDDEN_KEY: state["remote_cache"]}
        return state

    def set_hidden_state(self: Any, state: dict[str, Any]) -> None:
        if CACHE.is_on and state.get(HIDDEN_KEY):
            with CACHE.guarded():
                attach_all()
                state = {**state, "remote_cache": state[HIDDEN_KEY]}
        set_state(self, state)

    autotune_cache.__getstate__, autotune_cache.__setstate__ = get_hidden_state, set_hidden_state


def use_for_autotuning(module: Any) -> None:
    def is_open(kernel: dict[str, Any]) -> object:
        unset = kernel.get("autotune_remote_cache") is None
        return unset and kernel.get("autotune_local_cache", True)

    hide_from_pickles(module.AutotuneCache)
    turn_on(module, "_should_use_remote_autotune_cache", is_open)
