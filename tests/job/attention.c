/* The verb `attention`: its first two operations, S = Q * K times a scalar, as a cuDNN graph.
 *
 *   heads=2 length=8 width=16   divide=0   alpha=1   uid=0 (the first)   transposed=0 (K's layout)
 *   keys=length
 *   skip=0   1: passes over the heuristic's first answer
 *
 * Shapes differ in their uids. See also job_finalise().
 *
 * The verb `sdpa` asks the stand-in for PyTorch at `path` for a backend, prints that, and goes on
 * as `attention` if it is cuDNN. It takes calls=1, masked=0, contiguous=0, only_cudnn=0 and
 * scale=1, by which the length that PyTorch is told is longer. */
#include "tests/standin/torch_cuda/attention.h"
#include "tests/job/frontend.h"

#include <dlfcn.h>
#include <stdio.h>

enum { Q, K, S, SCALAR, PRODUCT, TENSORS };
static const float scalar = 0.25F;

static job_tensor matrices(int64_t heads, int64_t rows, int64_t columns, bool transposed)
{
    return (job_tensor){
        {1, heads, rows, columns},
        {heads * rows * columns, rows * columns, transposed ? 1 : columns, transposed ? rows : 1},
        .rank = 4,
        .array.type = STANDIN_FP32};
}

static void open_tensors(job_thread *thread, job_tensor tensors[TENSORS])
{
    job_step *step = thread->step;
    int64_t heads = job_number(step, "heads", 2);
    int64_t length = job_number(step, "length", 8);
    int64_t width = job_number(step, "width", 16);
    int64_t keys = job_number(step, "keys", length);
    tensors[Q] = matrices(heads, length, width, false);
    tensors[K] = matrices(heads, width, keys, job_number(step, "transposed", 0));
    tensors[S] = tensors[PRODUCT] = matrices(heads, length, keys, false);
    tensors[SCALAR] = matrices(1, 1, 1, false);
    tensors[SCALAR].by_value = tensors[PRODUCT].is_virtual = true;
    for (int i = Q; i < TENSORS; i++) {
        tensors[i].uid = job_number(step, "uid", 0) + thread->shape + i;
        if (i <= S)
            tensors[i].array = job_array_new(thread->type, tensors[i].strides[0],
                                             i == Q ? job_number(step, "offset", 0) : 0, i);
    }
}

static job_descriptor describe_product(job_thread *thread, job_descriptor tensors[TENSORS])
{
    job_descriptor matmul = job_create(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    JOB_SET(matmul, CUDNN_ATTR_MATMUL_COMP_TYPE, DATA_TYPE, 1,
            &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    MUST(job_finalise(thread, matmul, CUDNN_BACKEND_MATMUL_DESCRIPTOR));
    job_descriptor made = job_create(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
    JOB_LINK(made, CUDNN_ATTR_OPERATION_MATMUL_ADESC, tensors[Q]);
    JOB_LINK(made, CUDNN_ATTR_OPERATION_MATMUL_BDESC, tensors[K]);
    JOB_LINK(made, CUDNN_ATTR_OPERATION_MATMUL_CDESC, tensors[PRODUCT]);
    JOB_LINK(made, CUDNN_ATTR_OPERATION_MATMUL_DESC, matmul);
    MUST(job_finalise(thread, made, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR));
    job_destroy(matmul);
    return made;
}

static job_descriptor describe_scaling(job_thread *thread, job_descriptor tensors[TENSORS])
{
    cudnnPointwiseMode_t mode =
        job_number(thread->step, "divide", 0) ? CUDNN_POINTWISE_DIV : CUDNN_POINTWISE_MUL;
    float alpha = (float)job_number(thread->step, "alpha", 1);
    job_descriptor pointwise = job_create(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    JOB_SET(pointwise, CUDNN_ATTR_POINTWISE_MODE, POINTWISE_MODE, 1, &mode);
    JOB_SET(pointwise, CUDNN_ATTR_POINTWISE_MATH_PREC, DATA_TYPE, 1,
            &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    MUST(job_finalise(thread, pointwise, CUDNN_BACKEND_POINTWISE_DESCRIPTOR));
    job_descriptor made = job_create(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    JOB_LINK(made, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, pointwise);
    JOB_LINK(made, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, tensors[PRODUCT]);
    JOB_LINK(made, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, tensors[S]);
    JOB_LINK(made, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, tensors[SCALAR]);
    JOB_SET(made, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, FLOAT, 1, &alpha);
    JOB_SET(made, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, FLOAT, 1, &(float){1});
    MUST(job_finalise(thread, made, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR));
    job_destroy(pointwise);
    return made;
}

static void run(job_thread *thread, const job_tensor tensors[TENSORS])
{
    job_descriptor described[TENSORS];
    job_bindings bindings = {.count = SCALAR + 1};
    job_configs configs = {0};
    for (int i = Q; i < TENSORS; i++)
        described[i] = job_describe_tensor(thread, &tensors[i], 16);
    for (int i = Q; i <= SCALAR; i++) {
        bindings.uids[i] = tensors[i].uid;
        bindings.pointers[i] = i == SCALAR ? (void *)&scalar : tensors[i].array.data;
    }
    job_descriptor operations[2];
    operations[0] = describe_product(thread, described);
    operations[1] = describe_scaling(thread, described);
    job_descriptor graph = job_describe_graph(thread, operations, COUNT(operations));
    job_suggest(thread, graph, CUDNN_HEUR_MODE_A, 0, &configs);
    if (job_number(thread->step, "skip", 0) && configs.count > 1) {
        job_destroy(configs.of[0]);
        configs.of[0] = configs.of[--configs.count];
    }
    job_run_to_end(thread, job_run_first(thread, &configs, &bindings), &bindings);
    job_destroy(graph);
    for (size_t i = 0; i < COUNT(operations); i++)
        job_destroy(operations[i]);
    for (int i = Q; i < TENSORS; i++)
        job_destroy(described[i]);
}

static void expect(job_tensor t[TENSORS], double factor)
{
    int64_t keys = t[S].sizes[3];
    for (int64_t at = 0; at < t[S].array.count; at++) {
        int64_t head = at / keys / t[S].sizes[2];
        const double *row = t[Q].array.values + at / keys * t[Q].strides[2];
        const double *column =
            t[K].array.values + head * t[K].strides[1] + at % keys * t[K].strides[3];
        job_expect_scaled(&t[S].array, at, 0);
        for (int64_t i = 0; i < t[Q].sizes[3]; i++)
            job_expect_term(&t[S].array, at, factor * row[i] * column[i * t[K].strides[2]]);
    }
}

void job_attention(job_thread *thread)
{
    job_tensor tensors[TENSORS];
    open_tensors(thread, tensors);
    job_begin(thread);
    run(thread, tensors);
    expect(tensors, (double)job_number(thread->step, "alpha", 1) *
                        (job_number(thread->step, "divide", 0) ? 1 / scalar : scalar));
    job_check(thread, &tensors[S].array,
              thread->type == STANDIN_FP32 ? STANDIN_TF32 : thread->type);
    for (int i = Q; i <= S; i++)
        job_array_free(&tensors[i].array);
}

void job_sdpa(job_thread *thread)
{
    job_step *step = thread->step;
    void *library = dlopen(job_text(step, "path", ""), RTLD_NOW | RTLD_LOCAL);
    __typeof__(standin_attention_backend) *choose =
        library ? dlsym(library, "standin_attention_backend") : NULL;
    if (!choose)
        job_exit(1, "%s", dlerror());
    const int64_t heads = job_number(step, "heads", 2);
    const int64_t length = job_number(step, "length", 8) * job_number(step, "scale", 1);
    const int64_t width = job_number(step, "width", 16);
    const bool contiguous = job_number(step, "contiguous", 0);
    const standin_attention attention = {{1, heads, length, width},
                                         {heads * length * width,
                                          contiguous ? length * width : width,
                                          contiguous ? width : heads * width, 1},
                                         job_number(step, "masked", 0),
                                         job_number(step, "only_cudnn", 0)};
    const char *backend = NULL;
    for (int64_t i = 0; i < job_number(step, "calls", 1); i++)
        backend = choose(&attention);
    printf("backend %s\n", backend);
    if (!backend || *backend == 'c')
        job_attention(thread);
}
