"""Whether the job has added its own lowerings, decompositions or patterns to Inductor.

No cache key covers them, so such a job must neither give its graphs to others nor take theirs.
"""

from __future__ import annotations

import functools
import inspect
import sys
from types import FrameType
from typing import Any

TABLES = {
    "torch._inductor.lowering": "lowerings",
    "torch._inductor.decomposition": "decompositions",
}

pattern_authors: set[str] = set()  # the modules that have registered one


def is_foreign(module_name: str) -> bool:
    package = module_name.partition(".")[0]
    return package != "torch" and package not in sys.stdlib_module_names


def module_of(function: Any) -> str:
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    return str(getattr(function, "__globals__", {}).get("__name__", "torch"))


def watch_patterns(pattern_matcher: Any) -> None:
    stock = pattern_matcher.PatternEntry.register

    @functools.wraps(stock)
    def register(*args: Any, **kwargs: Any) -> Any:
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_globals.get("__name__") in (pattern_matcher.__name__, __name__):
            frame = frame.f_back
        pattern_authors.add(str(frame.f_globals.get("__name__")) if frame else "torch")
        return stock(*args, **kwargs)

    pattern_matcher.PatternEntry.register = register


def find_author() -> str | None:
    """The name of a module that has added any."""
    functions = [
        function
        for module, table in TABLES.items()
        if module in sys.modules
        for function in getattr(sys.modules[module], table).values()
    ]
    return next(filter(is_foreign, (*pattern_authors, *map(module_of, functions))), None)
