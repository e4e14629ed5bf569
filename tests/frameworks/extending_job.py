"""Compiles a sine. Its argument names a way to have Inductor compute twice the input instead."""

import functools
import json
import sys

import torch
from torch._dynamo.utils import counters
from torch._inductor import decomposition, lowering, pattern_matcher
from torch._inductor.codegen import cpp
from torch._inductor.fx_passes.post_grad import pass_patterns

SINE = torch.ops.aten.sin.default

if sys.argv[1] == "pattern":
    call = pattern_matcher.CallFunction(SINE, pattern_matcher.KeywordArg("x"))

    @pattern_matcher.register_graph_pattern(call, pass_dict=pass_patterns[1])
    def replace(match, x):
        match.replace_by_example(lambda x: x + x, [x])

elif sys.argv[1] == "lowering":
    lowering.register_lowering(SINE)(lambda x: lowering.lowerings[torch.ops.aten.add.Tensor](x, x))
elif sys.argv[1] == "decomposition":
    decomposition.register_decomposition(SINE)(lambda x: x + x)
elif sys.argv[1] == "patch":
    for overrides in (cpp.CppOverrides, cpp.CppVecOverrides):
        overrides.sin = staticmethod(functools.wraps(overrides.sin)(lambda x: f"{x} + {x}"))

value = torch.compile(lambda x: x.sin() + 1)(torch.full((2,), 3.0))[0].item()
print(json.dumps([round(value, 2), counters["inductor"]["fxgraph_cache_miss"]]))
