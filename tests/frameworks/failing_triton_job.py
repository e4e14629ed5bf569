"""Keeps a compiler's exception, as Inductor does, and waits for the other rank in a folder."""

import os
import sys
import time
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def too_large(size: tl.constexpr):
    tl.static_assert(size <= 64)


barrier, began = Path(sys.argv[1]), time.monotonic()
try:
    source = ASTSource(too_large, {"size": "constexpr"}, {"size": 128})
    triton.compile(source, GPUTarget("cuda", 90, 32))
except triton.CompilationError as error:
    kept = error
(barrier / str(os.getpid())).touch()
while len(list(barrier.iterdir())) < 2:
    time.sleep(0.1)
print(time.monotonic() - began)
