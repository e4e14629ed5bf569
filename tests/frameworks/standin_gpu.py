"""For jobs that need a current GPU, as those do whose timings are to be shared."""

import ctypes


def use_gpu():
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    assert not cuda.cuCtxSetCurrent(context)
