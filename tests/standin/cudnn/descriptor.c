/* The stand-in's cuDNN: backend descriptors, which are set, then finalised, then read. */
#include "tests/standin/cudnn/dnn.h"

#include <stdlib.h>
#include <string.h>

size_t dnn_type_bytes(cudnnBackendAttributeType_t type)
{
    switch (type) {
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
        return 8;
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
        return 1;
    default:
        return 4;
    }
}

static dnn_attribute *find(const dnn_descriptor *descriptor, cudnnBackendAttributeName_t name)
{
    dnn_attribute *at = descriptor ? descriptor->attributes : NULL;
    while (at && at->name != name)
        at = at->next;
    return at;
}

static void clear(dnn_descriptor *descriptor)
{
    while (descriptor->attributes) {
        dnn_attribute *at = descriptor->attributes;
        descriptor->attributes = at->next;
        for (int64_t i = 0; at->type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < at->count; i++)
            dnn_free(((dnn_descriptor **)at->values)[i]);
        free(at->values);
        free(at);
    }
}

static void assign(dnn_descriptor *to, const dnn_descriptor *from)
{
    clear(to);
    to->finalised = from->finalised;
    for (const dnn_attribute *at = from->attributes; at; at = at->next)
        if (at == find(from, at->name))
            dnn_put(to, at->name, at->type, at->count, at->values);
}

dnn_descriptor *dnn_new(cudnnBackendDescriptorType_t type)
{
    return standin_copy(&(dnn_descriptor){.type = type}, sizeof(dnn_descriptor));
}

void dnn_free(dnn_descriptor *descriptor)
{
    if (descriptor)
        clear(descriptor);
    free(descriptor);
}

/* A later value hides an earlier one. */
void dnn_put(dnn_descriptor *descriptor, cudnnBackendAttributeName_t name,
             cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    dnn_attribute made = {descriptor->attributes, name, type, count,
                          standin_copy(values, count * dnn_type_bytes(type))};
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++) {
        const dnn_descriptor *given = ((dnn_descriptor *const *)values)[i];
        dnn_descriptor *copy = dnn_new(given->type);
        assign(copy, given);
        ((dnn_descriptor **)made.values)[i] = copy;
    }
    descriptor->attributes = standin_copy(&made, sizeof made);
}

const void *dnn_values(const dnn_descriptor *descriptor, cudnnBackendAttributeName_t name,
                       cudnnBackendAttributeType_t type, int64_t *count)
{
    const dnn_attribute *found = find(descriptor, name);
    if (found && (found->type != type || !found->count))
        found = NULL;
    if (count)
        *count = found ? found->count : 0;
    return found ? found->values : NULL;
}

int64_t dnn_number(const dnn_descriptor *descriptor, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type)
{
    int64_t count = 0;
    const void *value = dnn_values(descriptor, name, type, &count);
    if (count != 1)
        return -1;
    return dnn_type_bytes(type) == 8 ? *(const int64_t *)value : *(const int32_t *)value;
}

dnn_descriptor *dnn_child(const dnn_descriptor *descriptor, cudnnBackendAttributeName_t name)
{
    int64_t count = 0;
    dnn_descriptor *const *children =
        dnn_values(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &count);
    return count == 1 ? children[0] : NULL;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *out)
{
    *out = dnn_new(type);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    dnn_free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t opaque,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values)
{
    dnn_descriptor *descriptor = opaque;
    if (!descriptor || !values || count < 0 || descriptor->finalised)
        return dnn_fail(CUDNN_STATUS_BAD_PARAM, "no values, or the descriptor is finalised");
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++) {
        const dnn_descriptor *child = ((dnn_descriptor *const *)values)[i];
        if (!child || !child->finalised)
            return dnn_fail(CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "a value is not finalised");
    }
    dnn_put(descriptor, name, type, count, values);
    return CUDNN_STATUS_SUCCESS;
}

/* Descriptors are read into ones that the caller has created. With no room, gives the count; of a
 * heuristic's results, as in the real one, that is only a bound. */
cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t opaque,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *values)
{
    dnn_descriptor *descriptor = opaque;
    if (!descriptor || !descriptor->finalised)
        return dnn_fail(CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "the descriptor is not finalised");
    if (descriptor->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
        name == CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION && !find(descriptor, name))
        dnn_json_put(descriptor);
    const dnn_attribute *found = find(descriptor, name);
    bool suggests = name == CUDNN_ATTR_ENGINEHEUR_RESULTS;
    if (!found || found->type != type || room < 0 || (room && !values))
        return dnn_fail(CUDNN_STATUS_BAD_PARAM, "no such attribute of that type, or no buffer");
    int64_t given = room < found->count ? room : found->count;
    if (count)
        *count = room ? given : found->count + 2 * (int64_t)suggests;
    if (suggests && room)
        standin_log("heuristic mode=%d",
                    (int)dnn_number(descriptor, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE));
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR && given)
        memcpy(values, found->values, given * dnn_type_bytes(type));
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < given; i++) {
        dnn_descriptor *to = ((dnn_descriptor **)values)[i];
        const dnn_descriptor *from = ((dnn_descriptor **)found->values)[i];
        if (!to || to->type != from->type)
            return dnn_fail(CUDNN_STATUS_BAD_PARAM, "the receiving descriptor has another type");
        assign(to, from);
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t require(bool complete)
{
    return complete ? CUDNN_STATUS_SUCCESS
                    : dnn_fail(CUDNN_STATUS_BAD_PARAM, "an attribute is missing or mistyped");
}

static cudnnStatus_t check_pack(const dnn_descriptor *pack)
{
    int64_t uids = 0;
    int64_t pointers = 0;
    dnn_values(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, &uids);
    dnn_values(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, &pointers);
    return require(uids && uids == pointers);
}

static cudnnStatus_t finalise(dnn_descriptor *descriptor)
{
    dnn_conv conv;
    if ((int)descriptor->type == ATDB_DNN_DEVICEPROP)
        return require(dnn_number(descriptor,
                                  (cudnnBackendAttributeName_t)ATDB_DNN_DEVICEPROP_DEVICE_ID,
                                  CUDNN_TYPE_INT32) >= 0);
    switch (descriptor->type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
        return dnn_tensor_read(descriptor, &conv.tensors[0]);
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
        return require(
            dnn_number(descriptor, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64) > 0);
    case CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR:
        return require(
            dnn_values(descriptor, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, NULL) &&
            dnn_values(descriptor, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, NULL));
    case CUDNN_BACKEND_MATMUL_DESCRIPTOR:
    case CUDNN_BACKEND_POINTWISE_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
    case CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR:
        return CUDNN_STATUS_SUCCESS; /* checked with the graph */
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
        return check_pack(descriptor);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        return dnn_finalise_graph(descriptor);
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
        return dnn_finalise_engine(descriptor);
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
        return dnn_finalise_config(descriptor);
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        return dnn_finalise_heuristic(descriptor);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return dnn_finalise_plan(descriptor);
    default:
        return dnn_conv_read(descriptor, &conv);
    }
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t opaque)
{
    dnn_descriptor *descriptor = opaque;
    if (!descriptor || descriptor->finalised)
        return dnn_fail(CUDNN_STATUS_BAD_PARAM, "no descriptor, or it is already finalised");
    DNN_TRY(finalise(descriptor));
    descriptor->finalised = true;
    return CUDNN_STATUS_SUCCESS;
}
