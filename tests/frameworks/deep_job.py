"""Calls a function over and over at every depth below each compiler, and counts the page faults.

Where Python maps a new chunk of its frame stack for a call, each such call is one fault.
"""

import json
import resource

import torch
import torch._inductor.config
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

CALLS = 500
faults = {}


def descend(depth):
    for _ in range(CALLS if depth else 0):
        descend(0)
    if depth:
        descend(depth - 1)


def count_faults(compiler):
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    descend(400)
    faults[compiler] = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


@triton.jit
def clear(out):
    tl.store(out, 0.0)


triton.knobs.compilation.listener = lambda **_: count_faults("triton")
triton.compile(ASTSource(clear, {"out": "*fp32"}), GPUTarget("cuda", 90, 32))

passes = ["forward", "backward"]
torch._inductor.config.post_grad_custom_post_pass = lambda _: count_faults(passes.pop(0))
weight = torch.randn(16, 16, requires_grad=True)
torch.compile(lambda x: x @ weight)(torch.randn(8, 16)).sum().backward()
print(json.dumps({"faults": faults, "calls": CALLS}))
