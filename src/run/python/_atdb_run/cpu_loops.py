"""Graphs whose C++ loops were written for one vector width and one number of threads.

Built for another width, such a loop gives wrong results, and PyTorch's key names none. An artifact's
name has what the processor can do, but the width that is used comes from trials of the compiler,
which only a job with C++ should pay for. So such a graph is stored after a heading, one line that
names its width and threads, and a job checks that once it has the graph.
"""

from __future__ import annotations

import base64
import importlib
import json

HEADING_START = b"# for "


def has_loops(graph: bytes) -> bool:
    """A pickled graph holds its source as plain text."""
    return any(mark in graph for mark in (b"at::vec::", b"#pragma omp", b"for(int64_t "))


def own_heading() -> bytes:
    isa = importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
    threads = importlib.import_module("torch").get_num_threads()
    return HEADING_START + f"{isa} {isa.build_arch_flags()} on {threads} threads\n".encode()


def with_heading(value: bytes) -> bytes:
    """`value` is an entry of a remote cache, in JSON."""
    graph = base64.b64decode(json.loads(value).get("data", ""))
    return own_heading() + value if has_loops(graph) else value


def without_heading(content: bytearray) -> bytearray | None:
    """None if the graph is not for this process."""
    if not content.startswith(HEADING_START):
        return content
    heading = own_heading()
    return content[len(heading) :] if content.startswith(heading) else None
