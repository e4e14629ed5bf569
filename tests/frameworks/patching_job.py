"""Compiles a softmin of two zeroes. Its argument names a way to have that give ones instead."""

import functools
import json
import sys

import torch
from torch._dynamo.utils import counters
from torch.nn import functional


def ones_in_place_of(stock):
    return functools.wraps(stock)(lambda x, *_, **__: x + 1)


softmin = functional.softmin
if sys.argv[1] == "function":
    softmin = functional.softmin = ones_in_place_of(softmin)
elif sys.argv[1] == "allowed":
    softmin = torch.compiler.allow_in_graph(ones_in_place_of(softmin))
elif sys.argv[1] == "method":  # which PyTorch's softmin calls
    torch.Tensor.softmax = ones_in_place_of(torch.Tensor.softmax)

value = torch.compile(lambda x: softmin(x, 0))(torch.zeros(2))[0].item()
print(json.dumps([value, counters["aot_autograd"]["autograd_cache_miss"]]))
