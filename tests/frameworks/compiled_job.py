"""Trains a small model under torch.compile at each size given, and says what was compiled."""

import json
import sys

import torch
import torch._inductor.config
from standin_gpu import use_gpu
from torch._dynamo.utils import counters

if "own-flags" in sys.argv:
    torch._inductor.config.cpp.extra_cflags = ["-DOWN"]

if "max-autotune" in sys.argv:  # whose graphs are kept only from a GPU that is seen to be idle
    use_gpu()

torch.manual_seed(0)
weight = torch.randn(16, 16, requires_grad=True)


def loss_of(x):
    if "guarded" in sys.argv:  # there is then a graph for each side of 32, under one key
        x = x[:32]
    if "no-loops" in sys.argv:  # on the CPU, as in a GPU's graphs
        return x @ weight
    return (x @ weight).relu().sum()


mode = "max-autotune" if "max-autotune" in sys.argv else None
compiled = torch.compile(loss_of, dynamic="dynamic" in sys.argv, mode=mode)

values = []
for size in (int(word) for word in sys.argv[1:] if word.isdigit()):
    loss = compiled(torch.randn(size, 16)).sum()
    loss.backward()
    values += [loss.item(), weight.grad.norm().item()]
misses = counters["inductor"]["fxgraph_cache_miss"]
print(
    json.dumps(
        {
            "values": values,
            "compiled": misses,
            "traced": counters["aot_autograd"]["autograd_cache_miss"],
            "restored": counters["inductor"]["fxgraph_cache_hit"],
        }
    )
)
