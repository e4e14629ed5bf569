/* How a test's job asks the stand-in's PyTorch for a backend. */
#ifndef ATDB_TESTS_STANDIN_TORCH_CUDA_ATTENTION_H
#define ATDB_TESTS_STANDIN_TORCH_CUDA_ATTENTION_H

#include <stdbool.h>
#include <stdint.h>

typedef struct standin_attention {
    int64_t sizes[4]; /* batch, heads, length and head size, of queries and keys alike */
    int64_t strides[4];
    bool masked;     /* which flash cannot take */
    bool only_cudnn; /* the job has turned the others off */
} standin_attention;

/* "cudnn", "flash" or "efficient". */
const char *standin_attention_backend(const standin_attention *attention);

#endif
