"""Differentiates a custom operator under torch.compile. The arguments stand for edits of its code."""

import json
import sys

import torch
from torch._dynamo.utils import counters

SLOPE, DTYPE = float(sys.argv[1]), getattr(torch, sys.argv[2])


@torch.library.custom_op("job::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return (3 * x).to(DTYPE)


triple.register_fake(lambda x: torch.empty_like(x, dtype=DTYPE))
triple.register_autograd(lambda _, gradient: (SLOPE * gradient).float())

x = torch.ones(4, requires_grad=True)
total = torch.compile(lambda x: triple(x).float().sum())(x)
total.backward()
compiled = counters["inductor"]["fxgraph_cache_miss"]
print(json.dumps({"total": total.item(), "slope": x.grad[0].item(), "compiled": compiled}))
