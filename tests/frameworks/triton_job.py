"""Real Triton, compiling for sm_90 and autotuning, with a driver that launches and times nothing."""

import json
import sys
import time

import triton
import triton.language as tl
from standin_gpu import use_gpu
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.build import compile_module_from_src

TARGET = GPUTarget("cuda", 90, 32)
report = {"compiled": 0, "timed": 0, "resets": 0}


class Driver:
    def get_current_target(self):
        if "slow-key" in sys.argv:  # the target is part of a timing's name
            time.sleep(3)
        return TARGET


class Output:
    def zero_(self):
        report["resets"] += 1


def listen(*, cache_hit, **_):
    report["compiled"] += not cache_hit


def time_config(call, quantiles):
    if "compile-each" in sys.argv:
        call()
    report["timed"] += 1
    return [abs(report["timed"] - 2)] * 3


@triton.jit
def fill(out, kind: tl.constexpr, size: tl.constexpr):
    tl.store(out + tl.arange(0, size), 1.0)


def compile_fill(*args, size, **kwargs):
    signature = {"out": "*fp32", "kind": "constexpr", "size": "constexpr"}
    kernel = triton.compile(ASTSource(fill, signature, {"kind": 0, "size": size}), TARGET)
    report["cubin"] = kernel.asm["cubin"].hex()
    report["size"] = size


use_gpu()
triton.runtime.driver.set_active(Driver())
triton.knobs.compilation.listener = listen
fill.run = compile_fill
tuned = triton.autotune(
    [triton.Config({"size": size}) for size in (32, 64, 128)],
    key=["kind"],
    reset_to_zero=["out"],
    do_bench=time_config,
    cache_results="own-cache" in sys.argv,
)(fill)
tuned[(1,)](Output(), 0 if "own-cache" in sys.argv else tl.float32)  # which JSON cannot hold

compile_module_from_src(
    """#include <Python.h>
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "launcher"};
    PyMODINIT_FUNC PyInit_launcher(void) { return PyModule_Create(&module); }""",
    "launcher",
)
print(json.dumps(report))
