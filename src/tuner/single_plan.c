#include "tuner/single_plan.h"

#include "gpu/engine.h"
#include "gpu/newer.h"
#include "problem/encoded_graph.h"
#include "record/convert.h"
#include "record/plan_block.h"
#include "tuner/plan_message.h"

typedef struct builder {
    atdb_arena *arena;
    atdb_bytes rest; /* of the graph */
    /* cuDNN may read a part until the whole graph is finalised, so all are kept to the end. */
    atdb_descriptor *parts;
    size_t part_count;
} builder;

/* The device's properties, the engine, its configuration and the plan. */
enum { PARTS_BESIDE_GRAPH = 4 };

static atdb_status create(builder *b, cudnnBackendDescriptorType_t type, atdb_descriptor *out,
                          atdb_error *err)
{
    ATDB_TRY(ATDB_CUDNN(err, cudnnBackendCreateDescriptor(type, out)));
    b->parts[b->part_count++] = *out;
    return ATDB_OK;
}

static atdb_status add_part(builder *b, cudnnBackendDescriptorType_t type,
                            const atdb_attribute *attributes, size_t count, atdb_descriptor *out,
                            atdb_error *err)
{
    ATDB_TRY(create(b, type, out, err));
    return atdb_descriptor_fill(*out, attributes, count, err);
}

static atdb_status decode_descriptor(builder *b, atdb_descriptor *out, atdb_error *err);

static atdb_status decode_attribute(builder *b, atdb_attribute *out, atdb_error *err)
{
    atdb_graph_attribute encoded = {0};
    (void)atdb_graph_take_attribute(&b->rest, &encoded);
    const bool has_children = encoded.type == ATDB_GRAPH_CHILDREN;
    void *values = has_children
                       ? atdb_arena_alloc(b->arena, encoded.count + 1, sizeof(atdb_descriptor))
                       : atdb_arena_copy(b->arena, encoded.values.data, encoded.values.size);
    if (!values)
        return atdb_fail_nomem(err);
    for (size_t i = 0; has_children && i < encoded.count; i++)
        ATDB_TRY(decode_descriptor(b, (atdb_descriptor *)values + i, err));
    *out = (atdb_attribute){encoded.name, encoded.type, encoded.count, values};
    return ATDB_OK;
}

static atdb_status decode_descriptor(builder *b, atdb_descriptor *out, atdb_error *err)
{
    atdb_graph_descriptor encoded = {0};
    (void)atdb_graph_take_descriptor(&b->rest, &encoded);
    atdb_attribute *attributes =
        atdb_arena_alloc(b->arena, encoded.attribute_count + 1, sizeof *attributes);
    if (!attributes)
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < encoded.attribute_count; i++)
        ATDB_TRY(decode_attribute(b, &attributes[i], err));
    return add_part(b, encoded.type, attributes, encoded.attribute_count, out, err);
}

static atdb_status build(builder *b, int32_t ordinal, const atdb_engine_config *wanted,
                         atdb_descriptor *plan, atdb_error *err)
{
    const int64_t index = wanted->index;
    atdb_descriptor graph = NULL;
    atdb_descriptor device = NULL;
    atdb_descriptor engine = NULL;
    atdb_descriptor config = NULL;
    const atdb_attribute of_device[] = {{(cudnnBackendAttributeName_t)ATDB_DNN_DEVICEPROP_DEVICE_ID,
                                         CUDNN_TYPE_INT32, 1, &ordinal}};
    const atdb_attribute of_engine[] = {
        {CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &graph},
        {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index},
        {(cudnnBackendAttributeName_t)ATDB_DNN_ENGINE_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
         &device},
    };
    const atdb_attribute of_plan[] = {
        {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &config},
        {(cudnnBackendAttributeName_t)ATDB_DNN_PLAN_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
         &device},
    };

    ATDB_TRY(add_part(b, (cudnnBackendDescriptorType_t)ATDB_DNN_DEVICEPROP, of_device,
                      ATDB_COUNT(of_device), &device, err));
    ATDB_TRY(decode_descriptor(b, &graph, err));
    ATDB_TRY(add_part(b, CUDNN_BACKEND_ENGINE_DESCRIPTOR, of_engine, ATDB_COUNT(of_engine), &engine,
                      err));
    ATDB_TRY(create(b, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &config, err));
    ATDB_TRY(atdb_engine_configure(engine, wanted, config, err));
    return add_part(b, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, of_plan, ATDB_COUNT(of_plan), plan,
                    err);
}

atdb_status atdb_build_single_plan(int ordinal, const atdb_key *key, atdb_arena *arena,
                                   Atdb__Plan **out, atdb_error *err)
{
    const Atdb__PlanKey *wanted = key->message->problem->plan;
    if (!atdb_block_length_of(key)) /* which also shows that the graph is whole */
        return atdb_fail(err, ATDB_ERR_INVALID, "the plan is not one that a block could have");
    Atdb__Recipe recipe = ATDB__RECIPE__INIT;
    recipe.kind_case = ATDB__RECIPE__KIND_ENGINE;
    recipe.engine = wanted->engine;
    const atdb_engine_config config = atdb_recipe_decode(&recipe).engine;
    const size_t most_parts =
        wanted->graph.len / sizeof(atdb_graph_descriptor) + PARTS_BESIDE_GRAPH;
    builder b = {arena,
                 {wanted->graph.data, wanted->graph.len},
                 .parts = atdb_arena_alloc(arena, most_parts, sizeof *b.parts)};
    if (!b.parts)
        return atdb_fail_nomem(err);

    atdb_descriptor plan = NULL;
    atdb_status status = build(&b, ordinal, &config, &plan, err);
    if (status == ATDB_OK)
        status = atdb_plan_to_message(plan, arena, out, err);
    atdb_descriptors_destroy(b.parts, b.part_count);
    return status;
}
