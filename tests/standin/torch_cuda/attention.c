/* The stand-in's PyTorch: the choice of a backend for attention, behind the functions that the real
 * one exports. It is linked so that a preloaded library can stand in front of them. */
#include "tests/standin/torch_cuda/attention.h"

#include "preload/torch.h"

enum { HALF = 5, BFLOAT16 = 15 };

typedef struct call {
    atdb_torch_attention tensors;
    const standin_attention *given;
} call;

#define EXPORTED(type, name, parameters, symbol, value)                                            \
    type name parameters __asm__(symbol);                                                          \
    type name parameters                                                                           \
    {                                                                                              \
        return value;                                                                              \
    }

static _Thread_local bool only_cudnn;

// NOLINTBEGIN(bugprone-macro-parentheses)
EXPORTED(uint64_t, version, (void), ATDB_TORCH_VERSION, UINT64_C(0x020b) << 48)
EXPORTED(int32_t, fp16, (void), ATDB_TORCH_FP16, HALF)
EXPORTED(int32_t, bf16, (void), ATDB_TORCH_BF16, BFLOAT16)
EXPORTED(bool, flash_enabled, (void), ATDB_TORCH_FLASH_ENABLED, !only_cudnn)
EXPORTED(bool, efficient_enabled, (void), ATDB_TORCH_EFFICIENT_ENABLED, !only_cudnn)
EXPORTED(bool, math_enabled, (void), ATDB_TORCH_MATH_ENABLED, !only_cudnn)
EXPORTED(bool, overrideable_enabled, (void), ATDB_TORCH_OVERRIDEABLE_ENABLED, !only_cudnn)
EXPORTED(bool, can_use_cudnn, (const call *c, bool debug), ATDB_TORCH_CAN_USE_CUDNN, c || debug)
EXPORTED(bool, can_use_flash, (const call *c), ATDB_TORCH_CAN_USE_FLASH,
         !only_cudnn && !c->given->masked)
EXPORTED(bool, can_use_efficient, (const call *c), ATDB_TORCH_CAN_USE_EFFICIENT, !only_cudnn && c)
EXPORTED(atdb_torch_sizes, sizes, (const int64_t *tensor), ATDB_TORCH_SIZES,
         ((atdb_torch_sizes){tensor, 4}))
EXPORTED(atdb_torch_sizes, strides, (const standin_attention *tensor), ATDB_TORCH_STRIDES,
         ((atdb_torch_sizes){tensor->strides, 4}))
EXPORTED(int32_t, dtype, (const void *tensor, int32_t *out), ATDB_TORCH_DTYPE,
         (*out = BFLOAT16, !tensor))
// NOLINTEND(bugprone-macro-parentheses)

const char *standin_attention_backend(const standin_attention *attention)
{
    const call c = {{attention->sizes, attention->sizes}, attention};
    only_cudnn = attention->only_cudnn;
    return can_use_cudnn(&c, false) ? "cudnn" : can_use_flash(&c) ? "flash" : "efficient";
}
