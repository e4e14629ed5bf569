"""Settings under which the ranks of a job talk to each other while they compile a graph.

A rank that restores the graph takes no part, and leaves the others waiting or out of step. Ranks on
different hosts, or with different keys, cannot be promised the same hit, so none of them gets one.
"""

from __future__ import annotations

import functools
import importlib

# Those that a version of PyTorch lacks are off.
SETTINGS = (
    ("torch._functorch.config", "_sync_decision_cross_ranks"),
    ("torch._inductor.config", "distributed_max_autotune_gemm"),
    ("torch._inductor.config", "aten_distributed_optimizations.enable_overlap_scheduling"),
    ("torch._inductor.config", "aten_distributed_optimizations.spmd_check"),
    ("torch._inductor.config_comms", "runtime_estimations_align_across_all_distributed_ranks"),
)


def is_on(module: str, name: str) -> bool:
    found: object = importlib.import_module(module)
    return bool(functools.reduce(lambda at, part: getattr(at, part, None), name.split("."), found))


def find_setting() -> str | None:
    distributed = importlib.import_module("torch.distributed")
    if not distributed.is_available() or not distributed.is_initialized():
        return None
    settings = (name for module, name in SETTINGS if is_on(module, name))
    return next(settings, None) if distributed.get_world_size() > 1 else None
