"""Compiles one function under each process-wide setting that is named, and says what it gave."""

import contextlib
import json
import os
import sys

import torch
from torch._dynamo.utils import counters
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention


@contextlib.contextmanager
def doubles_by_default():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


SETTINGS = {
    "none": contextlib.nullcontext,
    "bf16": lambda: torch.autocast("cpu", torch.bfloat16),
    "fp16": lambda: torch.autocast("cpu", torch.float16),
    "doubles": doubles_by_default,
    "plain-attention": lambda: sdpa_kernel(SDPBackend.MATH),
}


HAS_LOOPS = "NO_LOOPS" not in os.environ  # a graph for a GPU has none on the CPU


@torch.compile
def work(x, counts):
    return scaled_dot_product_attention(x, x, x), counts / 3 if HAS_LOOPS else counts


x, counts = torch.ones(1, 2, 8, 8, requires_grad=HAS_LOOPS), torch.arange(4)
outputs = []
with torch.profiler.profile() as profile:
    for name in sys.argv[1:]:
        with SETTINGS[name]():
            outputs.append(work(x, counts))
for attended, _ in outputs:
    if attended.requires_grad:
        attended.sum().backward()

result = {
    "dtypes": [str(each.dtype).removeprefix("torch.") for each in outputs[0]],
    "flash": any("flash_attention" in event.name for event in profile.events()),
    "traced": counters["aot_autograd"]["autograd_cache_miss"],
}
print(json.dumps(result))
