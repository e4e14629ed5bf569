#include "gpu/conv.h"

#include "base/names.h"

#include <inttypes.h>

static const int64_t uids[] = {ATDB_CONV_UID_X, ATDB_CONV_UID_W, ATDB_CONV_UID_Y,
                               ATDB_CONV_UID_BIAS};

static const cudnnDataType_t dtypes[] = {[ATDB_FP16] = CUDNN_DATA_HALF,
                                         [ATDB_BF16] = CUDNN_DATA_BFLOAT16,
                                         [ATDB_FP32] = CUDNN_DATA_FLOAT,
                                         [ATDB_FP64] = CUDNN_DATA_DOUBLE};

const atdb_conv_operation atdb_conv_operations[] = {
#define FWD(name) CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##name
#define DGRAD(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_##name
#define WGRAD(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_##name
    [ATDB_FWD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                  {FWD(X), FWD(W), FWD(Y)},
                  FWD(CONV_DESC),
                  FWD(ALPHA),
                  FWD(BETA)},
    [ATDB_DGRAD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                    {DGRAD(DX), DGRAD(W), DGRAD(DY)},
                    DGRAD(CONV_DESC),
                    DGRAD(ALPHA),
                    DGRAD(BETA)},
    [ATDB_WGRAD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                    {WGRAD(X), WGRAD(DW), WGRAD(DY)},
                    WGRAD(CONV_DESC),
                    WGRAD(ALPHA),
                    WGRAD(BETA)},
};

atdb_dtype atdb_dtype_of_cudnn(int32_t type)
{
    for (size_t i = 1; i < ATDB_COUNT(dtypes); i++)
        if ((int32_t)dtypes[i] == type)
            return (atdb_dtype)i;
    return ATDB_DTYPE_UNSET;
}

/* The convolution's fingerprint. It leaves out the compute type, since TF32 only limits which
 * engines are tried. */
atdb_conv_print atdb_conv_print_of(const atdb_conv *conv)
{
    const int64_t *lists[] = {conv->input, conv->filter, conv->pad, conv->stride, conv->dilation};
    atdb_conv_print print = {""};
    atdb_append(print.text, sizeof print.text,
                "conv %u %u %u %u %u %u %u %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64,
                conv->direction, conv->layout, conv->dtype, conv->epilogue, conv->align_x,
                conv->align_w, conv->align_y, conv->n, conv->c, conv->k, conv->groups);
    for (uint32_t dim = 0; dim < conv->dims; dim++)
        for (size_t i = 0; i < ATDB_COUNT(lists); i++)
            atdb_append(print.text, sizeof print.text, " %" PRId64, lists[i][dim]);
    return print;
}

/* A virtual tensor passes from one operation to the next, in the compute type. */
static atdb_status build_tensor(const atdb_conv *conv, atdb_tensor tensor, int64_t uid,
                                bool is_virtual, atdb_descriptor *out, atdb_error *err)
{
    int64_t alignment = tensor.alignment;
    atdb_dtype dtype = is_virtual && conv->dtype != ATDB_FP64 ? ATDB_FP32 : conv->dtype;
    const atdb_attribute attributes[] = {
        {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &dtypes[dtype]},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, tensor.rank, tensor.sizes},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, tensor.rank, tensor.strides},
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &uid},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment},
        {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual, &is_virtual},
    };
    return atdb_descriptor_build(CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes,
                                 ATDB_COUNT(attributes), out, err);
}

/* What operation number `nth` writes: y, if it is the last. */
static atdb_status build_result(const atdb_conv *conv, size_t nth, atdb_descriptor *out,
                                atdb_error *err)
{
    size_t last =
        (size_t)atdb_epilogue_adds_bias(conv->epilogue) + (conv->epilogue >= ATDB_EPILOGUE_RELU);
    return build_tensor(conv, atdb_conv_tensor(conv, ATDB_Y),
                        nth == last ? ATDB_CONV_UID_Y : (int64_t)nth + 1, nth != last, out, err);
}

static atdb_status build_bias(const atdb_conv *conv, atdb_descriptor *out, atdb_error *err)
{
    atdb_tensor bias = {.rank = 2 + conv->dims, .alignment = ATDB_CONV_MAX_ALIGNMENT};
    for (uint32_t axis = 0; axis < bias.rank; axis++) {
        bias.sizes[axis] = axis == 1 ? conv->k : 1;
        bias.strides[axis] = axis == 0 || (axis > 1 && conv->layout == ATDB_NHWC) ? conv->k : 1;
    }
    return build_tensor(conv, bias, ATDB_CONV_UID_BIAS, false, out, err);
}

enum { POINTWISE, INPUT, OUTPUT, BIAS, POINTWISE_PARTS };

static atdb_status build_pointwise(const atdb_conv *conv, cudnnPointwiseMode_t mode, size_t nth,
                                   atdb_descriptor *parts, atdb_descriptor *out, atdb_error *err)
{
    const cudnnBackendAttributeType_t child = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    const atdb_attribute how[] = {
        {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &mode},
        {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1,
         &dtypes[conv->dtype == ATDB_FP64 ? ATDB_FP64 : ATDB_FP32]},
    };
    const atdb_attribute operands[] = {
        {CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, child, 1, &parts[POINTWISE]},
        {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, child, 1, &parts[INPUT]},
        {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, child, 1, &parts[OUTPUT]},
        {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, child, mode == CUDNN_POINTWISE_ADD, &parts[BIAS]},
    };
    ATDB_TRY(atdb_descriptor_build(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, how, ATDB_COUNT(how),
                                   &parts[POINTWISE], err));
    ATDB_TRY(build_result(conv, nth - 1, &parts[INPUT], err));
    ATDB_TRY(build_result(conv, nth, &parts[OUTPUT], err));
    if (mode == CUDNN_POINTWISE_ADD)
        ATDB_TRY(build_bias(conv, &parts[BIAS], err));
    return atdb_descriptor_build(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, operands,
                                 ATDB_COUNT(operands), out, err);
}

static atdb_status add_pointwise(const atdb_conv *conv, cudnnPointwiseMode_t mode,
                                 atdb_conv_graph *graph, atdb_error *err)
{
    atdb_descriptor parts[POINTWISE_PARTS] = {0};
    size_t nth = graph->operation_count++;
    atdb_status status = build_pointwise(conv, mode, nth, parts, &graph->operations[nth], err);
    atdb_descriptors_destroy(parts, POINTWISE_PARTS);
    return status;
}

static atdb_status build_convolution(const atdb_conv *conv, atdb_descriptor *out, atdb_error *err)
{
    cudnnDataType_t compute = conv->dtype == ATDB_FP64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    int64_t dims = conv->dims;
    const atdb_attribute attributes[] = {
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &compute},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &dims},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, dims, conv->pad},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, dims, conv->pad},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dims, conv->dilation},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, dims, conv->stride},
    };
    return atdb_descriptor_build(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, attributes,
                                 ATDB_COUNT(attributes), out, err);
}

static atdb_status build_operation(const atdb_conv *conv, atdb_conv_graph *graph, atdb_error *err)
{
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    const cudnnBackendAttributeType_t child = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    bool wide = conv->dtype == ATDB_FP64;
    cudnnBackendAttributeType_t scalar = wide ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
    const atdb_conv_operation *names = &atdb_conv_operations[conv->direction];
    const atdb_attribute attributes[] = {
        {names->tensors[ATDB_X], child, 1, &graph->tensors[ATDB_X]},
        {names->tensors[ATDB_W], child, 1, &graph->tensors[ATDB_W]},
        {names->tensors[ATDB_Y], child, 1, &graph->tensors[ATDB_Y]},
        {names->convolution, child, 1, &graph->convolution},
        {names->alpha, scalar, 1, wide ? (const void *)&doubles[1] : &floats[1]},
        {names->beta, scalar, 1, wide ? (const void *)&doubles[0] : &floats[0]},
    };
    return atdb_descriptor_build(names->type, attributes, ATDB_COUNT(attributes),
                                 &graph->operations[graph->operation_count++], err);
}

atdb_status atdb_conv_graph_build(cudnnHandle_t handle, const atdb_conv *conv,
                                  atdb_conv_graph *graph, atdb_error *err)
{
    for (int role = ATDB_X; role < ATDB_Y; role++)
        ATDB_TRY(build_tensor(conv, atdb_conv_tensor(conv, role), uids[role], false,
                              &graph->tensors[role], err));
    ATDB_TRY(build_result(conv, 0, &graph->tensors[ATDB_Y], err));
    ATDB_TRY(build_convolution(conv, &graph->convolution, err));
    ATDB_TRY(build_operation(conv, graph, err));
    if (atdb_epilogue_adds_bias(conv->epilogue))
        ATDB_TRY(add_pointwise(conv, CUDNN_POINTWISE_ADD, graph, err));
    if (conv->epilogue >= ATDB_EPILOGUE_RELU)
        ATDB_TRY(add_pointwise(conv, CUDNN_POINTWISE_RELU_FWD, graph, err));
    const atdb_attribute attributes[] = {
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
         (int64_t)graph->operation_count, graph->operations},
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle},
    };
    return atdb_descriptor_build(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, attributes,
                                 ATDB_COUNT(attributes), &graph->graph, err);
}

void atdb_conv_graph_release(atdb_conv_graph *graph)
{
    atdb_descriptors_destroy(&graph->graph, 1);
    atdb_descriptors_destroy(graph->operations, graph->operation_count);
    atdb_descriptors_destroy(&graph->convolution, 1);
    atdb_descriptors_destroy(graph->tensors, ATDB_CONV_ROLES);
}

atdb_notes atdb_conv_excluded_notes(const atdb_conv *conv)
{
    bool full_fp32 = conv->dtype == ATDB_FP32 && conv->compute != ATDB_COMPUTE_TF32;
    return ATDB_NOTE_UNKNOWN | ATDB_NOTE_DOWN_CONVERTS_INPUTS |
           (full_fp32 ? ATDB_NOTE_TENSOR_CORE : 0);
}

atdb_notes atdb_conv_notes_frameworks_drop(const atdb_conv *conv)
{
    return atdb_conv_excluded_notes(conv) & ~ATDB_NOTE_UNKNOWN;
}

atdb_status atdb_conv_default_plan(cudnnHandle_t handle, const atdb_conv *conv,
                                   const atdb_conv_graph *graph, atdb_plan_filter filter,
                                   atdb_plan *out, atdb_error *err)
{
    filter.limits.forbid |= atdb_conv_notes_frameworks_drop(conv);
    return atdb_plan_build_default(handle, graph->graph, &filter, out, err);
}

atdb_status atdb_conv_launch(const atdb_plan *plan, const atdb_conv_call *call, atdb_error *err)
{
    void *pointers[] = {call->x, call->w, call->y, call->bias};
    int64_t count = ATDB_CONV_ROLES + (call->bias != NULL);
    const atdb_attribute attributes[] = {
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, uids},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, pointers},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &call->workspace},
    };
    if (call->workspace_bytes < plan->workspace_bytes)
        return atdb_fail(err, ATDB_ERR_INVALID, "the workspace has %zu bytes; the plan needs %zu",
                         call->workspace_bytes, plan->workspace_bytes);
    atdb_descriptor pack = NULL;
    ATDB_TRY(atdb_descriptor_build(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes,
                                   ATDB_COUNT(attributes), &pack, err));
    atdb_status status = ATDB_CUDNN(err, cudnnBackendExecute(call->handle, plan->plan, pack));
    atdb_descriptors_destroy(&pack, 1);
    return status;
}
