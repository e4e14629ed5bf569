#include "preload/recognise.h"

#include "gpu/conv.h"
#include "problem/normalise.h"

#include <string.h>

/* Reads a descriptor's attributes, and knows at the end whether any was left unread. */
typedef struct reader {
    const atdb_shadow *shadow;
    size_t read;
    bool lacking;
} reader;

static const void *optional(reader *from, cudnnBackendAttributeName_t name,
                            cudnnBackendAttributeType_t type, size_t count)
{
    const void *values = atdb_shadow_values(from->shadow, name, type, count);
    from->read += values != NULL;
    return values;
}

static void take(reader *from, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                 size_t count, void *out, size_t each)
{
    const void *values = optional(from, name, type, count);
    if (values)
        memcpy(out, values, count * each);
    from->lacking |= !values;
}

static const atdb_shadow *take_child(reader *from, cudnnBackendAttributeName_t name)
{
    const atdb_shadow *child = NULL;
    take(from, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &child, sizeof(atdb_shadow *));
    return child;
}

static void take_numbers(reader *from, cudnnBackendAttributeName_t name, size_t count, int64_t *out)
{
    take(from, name, CUDNN_TYPE_INT64, count, out, sizeof *out);
}

static void expect_false(reader *from, cudnnBackendAttributeName_t name)
{
    const char *flag = optional(from, name, CUDNN_TYPE_BOOLEAN, 1);
    from->lacking |= flag && *flag;
}

static void expect_scalar(reader *from, cudnnBackendAttributeName_t name, double expected)
{
    const float *narrow = optional(from, name, CUDNN_TYPE_FLOAT, 1);
    const double *wide = optional(from, name, CUDNN_TYPE_DOUBLE, 1);
    from->lacking |= (narrow && *narrow != expected) || (wide && *wide != expected);
}

static bool read_all(const reader *from)
{
    return from->shadow && !from->lacking && from->read == from->shadow->count;
}

static bool read_convolution(const atdb_shadow *shadow, atdb_conv *conv, int32_t *compute)
{
    reader from = {.shadow = shadow};
    int64_t dims = 0;
    int64_t pad_after[ATDB_MAX_CONV_DIMS] = {0};
    int32_t mode = CUDNN_CONVOLUTION;
    take_numbers(&from, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 1, &dims);
    if (dims < 2 || dims > ATDB_MAX_CONV_DIMS)
        return false;
    conv->dims = (uint32_t)dims;
    take(&from, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, compute,
         sizeof *compute);
    take(&from, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode,
         sizeof mode);
    take_numbers(&from, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, conv->dims, conv->pad);
    take_numbers(&from, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, conv->dims, pad_after);
    take_numbers(&from, CUDNN_ATTR_CONVOLUTION_DILATIONS, conv->dims, conv->dilation);
    take_numbers(&from, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, conv->dims, conv->stride);
    return read_all(&from) && mode == CUDNN_CROSS_CORRELATION &&
           memcmp(conv->pad, pad_after, sizeof pad_after) == 0;
}

typedef struct given_tensor {
    int64_t sizes[2 + ATDB_MAX_CONV_DIMS], strides[2 + ATDB_MAX_CONV_DIMS];
    int64_t id, alignment;
    int32_t type;
} given_tensor;

static bool read_tensor(const atdb_shadow *shadow, size_t rank, given_tensor *out)
{
    reader from = {.shadow = shadow};
    take(&from, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &out->type, sizeof out->type);
    take_numbers(&from, CUDNN_ATTR_TENSOR_DIMENSIONS, rank, out->sizes);
    take_numbers(&from, CUDNN_ATTR_TENSOR_STRIDES, rank, out->strides);
    take_numbers(&from, CUDNN_ATTR_TENSOR_UNIQUE_ID, 1, &out->id);
    take_numbers(&from, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 1, &out->alignment);
    expect_false(&from, CUDNN_ATTR_TENSOR_IS_VIRTUAL);
    expect_false(&from, CUDNN_ATTR_TENSOR_IS_BY_VALUE);
    return read_all(&from) && out->alignment > 0;
}

/* With `exactly` false, the stride of an axis of size one may be anything: it is never used. */
static bool has_shapes(const atdb_conv *conv, const given_tensor given[ATDB_CONV_ROLES],
                       bool exactly)
{
    for (int role = ATDB_X; role < ATDB_CONV_ROLES; role++) {
        atdb_tensor tensor = atdb_conv_tensor(conv, role);
        for (uint32_t axis = 0; axis < tensor.rank; axis++)
            if (tensor.sizes[axis] != given[role].sizes[axis] ||
                (tensor.strides[axis] != given[role].strides[axis] &&
                 (exactly || tensor.sizes[axis] > 1)))
                return false;
    }
    return true;
}

static bool settle(atdb_problem *problem, const given_tensor given[ATDB_CONV_ROLES],
                   int32_t compute)
{
    atdb_conv *conv = &problem->conv;
    const given_tensor *x = &given[ATDB_X];
    const given_tensor *w = &given[ATDB_W];
    uint32_t *alignments[] = {&conv->align_x, &conv->align_w, &conv->align_y};
    conv->dtype = atdb_dtype_of_cudnn(x->type);
    if (w->sizes[1] < 1 ||
        compute != (conv->dtype == ATDB_FP64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT))
        return false;
    conv->compute = conv->dtype == ATDB_FP32 ? ATDB_COMPUTE_TF32 : ATDB_COMPUTE_UNSET;
    conv->n = x->sizes[0];
    conv->c = x->sizes[1];
    conv->k = w->sizes[0];
    conv->groups = conv->c / w->sizes[1];
    memcpy(conv->input, &x->sizes[2], sizeof conv->input);
    memcpy(conv->filter, &w->sizes[2], sizeof conv->filter);
    for (int role = ATDB_X; role < ATDB_CONV_ROLES; role++) {
        if (given[role].type != x->type)
            return false;
        *alignments[role] =
            atdb_alignment_class((uint64_t)given[role].alignment, ATDB_CONV_MAX_ALIGNMENT);
    }
    if (atdb_problem_normalise(problem, NULL) != ATDB_OK)
        return false;
    for (int exactly = 1; exactly >= 0; exactly--)
        for (conv->layout = ATDB_NCHW; conv->layout <= ATDB_NHWC; conv->layout++)
            if (has_shapes(conv, given, exactly))
                return true;
    return false;
}

static const atdb_conv_operation *operation_of(const atdb_shadow *operation)
{
    for (size_t i = 0; operation && i < ATDB_COUNT(atdb_conv_operations); i++)
        if (atdb_conv_operations[i].type == operation->type)
            return &atdb_conv_operations[i];
    return NULL;
}

bool atdb_recognise_conv(const atdb_shadow *graph, atdb_recognised *out)
{
    reader whole = {.shadow = graph};
    reader from = {.shadow = take_child(&whole, CUDNN_ATTR_OPERATIONGRAPH_OPS)};
    const atdb_conv_operation *names = operation_of(from.shadow);
    if (!names || !read_all(&whole))
        return false;

    given_tensor given[ATDB_CONV_ROLES] = {0};
    int32_t compute = 0;
    atdb_conv *conv = &out->problem.conv;
    memset(out, 0, sizeof *out);
    out->problem.kind = ATDB_KIND_CONV;
    conv->direction = (uint32_t)(names - atdb_conv_operations);
    if (!read_convolution(take_child(&from, names->convolution), conv, &compute))
        return false;
    for (int role = ATDB_X; role < ATDB_CONV_ROLES; role++)
        if (!read_tensor(take_child(&from, names->tensors[role]), 2 + conv->dims, &given[role]))
            return false;
    expect_scalar(&from, names->alpha, 1);
    expect_scalar(&from, names->beta, 0);
    out->usual_ids = given[ATDB_X].id == ATDB_CONV_UID_X && given[ATDB_W].id == ATDB_CONV_UID_W &&
                     given[ATDB_Y].id == ATDB_CONV_UID_Y;
    return read_all(&from) && settle(&out->problem, given, compute) &&
           atdb_settings_model(conv->dtype);
}

bool atdb_graph_convolves(const atdb_shadow *graph)
{
    for (size_t i = 0; i < graph->count; i++) {
        const atdb_shadow_attribute *attribute = &graph->attributes[i];
        for (size_t op = 0;
             attribute->name == CUDNN_ATTR_OPERATIONGRAPH_OPS && op < attribute->count; op++)
            if (operation_of(((atdb_shadow **)attribute->values)[op]))
                return true;
    }
    return false;
}
