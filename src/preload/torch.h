/* What we use of PyTorch, by the names that its libraries export. `make check-libraries` looks for
 * them in a new release. */
#ifndef ATDB_PRELOAD_TORCH_H
#define ATDB_PRELOAD_TORCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ATDB_TORCH_LIBRARY "libtorch_cpu.so"
#define ATDB_TORCH_CONTEXT "_ZN2at13globalContextEv"
#define ATDB_TORCH_DETERMINISTIC_ALGORITHMS "_ZNK2at7Context23deterministicAlgorithmsEv"
#define ATDB_TORCH_DETERMINISTIC_CUDNN "_ZNK2at7Context18deterministicCuDNNEv"

/* The choice of a backend for attention. */
#define ATDB_TORCH_CAN_USE_CUDNN "_ZN3sdp23can_use_cudnn_attentionERKNS_10sdp_paramsEb"
#define ATDB_TORCH_CAN_USE_FLASH "_ZN3sdp23can_use_flash_attentionERKNS_10sdp_paramsEb"
#define ATDB_TORCH_CAN_USE_EFFICIENT "_ZN3sdp31can_use_mem_efficient_attentionERKNS_10sdp_paramsEb"
#define ATDB_TORCH_FLASH_ENABLED "_ZNK2at7Context19userEnabledFlashSDPEv"
#define ATDB_TORCH_EFFICIENT_ENABLED "_ZNK2at7Context26userEnabledMemEfficientSDPEv"
#define ATDB_TORCH_MATH_ENABLED "_ZNK2at7Context18userEnabledMathSDPEv"
#define ATDB_TORCH_OVERRIDEABLE_ENABLED "_ZNK2at7Context26userEnabledOverrideableSDPEv"
#define ATDB_TORCH_SIZES "_ZNK3c1010TensorImpl16sym_sizes_customEv"
#define ATDB_TORCH_STRIDES "_ZNK3c1010TensorImpl18sym_strides_customEv"
#define ATDB_TORCH_DTYPE "aoti_torch_get_dtype"
#define ATDB_TORCH_FP16 "aoti_torch_dtype_float16"
#define ATDB_TORCH_BF16 "aoti_torch_dtype_bfloat16"
#define ATDB_TORCH_VERSION "aoti_torch_abi_version"

/* The two layouts below are PyTorch's own affair, so only releases whose headers we have read are
 * steered. These are the top two bytes of the version: major and minor. */
#define ATDB_TORCH_OLDEST_READ 0x020b
#define ATDB_TORCH_NEWEST_READ 0x0210

/* How sdp::sdp_params begins. A tensor is a pointer to its TensorImpl. */
typedef struct atdb_torch_attention {
    const void *query, *key;
} atdb_torch_attention;

/* c10::SymIntArrayRef. A size that is symbolic reads as negative. */
typedef struct atdb_torch_sizes {
    const int64_t *items;
    size_t count;
} atdb_torch_sizes;

#endif
