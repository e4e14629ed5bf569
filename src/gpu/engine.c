#include "gpu/engine.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NOTES = 32 };
enum { STRICT_NAN_PROPAGATION = 9 }; /* a note that the oldest cuDNN 9 headers lack */

atdb_status atdb_engine_build(atdb_descriptor graph, int32_t index, atdb_descriptor *out,
                              atdb_error *err)
{
    int64_t wide_index = index;
    const atdb_attribute attributes[] = {
        {CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &graph},
        {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &wide_index},
    };
    return atdb_descriptor_build(CUDNN_BACKEND_ENGINE_DESCRIPTOR, attributes,
                                 ATDB_COUNT(attributes), out, err);
}

atdb_status atdb_engine_notes(atdb_descriptor engine, atdb_notes *out, atdb_error *err)
{
    static const atdb_notes meanings[] = {
        [CUDNN_NUMERICAL_NOTE_TENSOR_CORE] = ATDB_NOTE_TENSOR_CORE,
        [CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS] = ATDB_NOTE_DOWN_CONVERTS_INPUTS,
        [CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION] = ATDB_NOTE_REDUCED_PRECISION_REDUCTION,
        [CUDNN_NUMERICAL_NOTE_FFT] = ATDB_NOTE_FFT,
        [CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC] = ATDB_NOTE_NONDETERMINISTIC,
        [CUDNN_NUMERICAL_NOTE_WINOGRAD] = ATDB_NOTE_WINOGRAD,
        [CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4] = ATDB_NOTE_WINOGRAD,
        [CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6] = ATDB_NOTE_WINOGRAD,
        [CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13] = ATDB_NOTE_WINOGRAD,
        [STRICT_NAN_PROPAGATION] = 0,
    };
    _Static_assert(ATDB_COUNT(meanings) == ATDB_KNOWN_NUMERICAL_NOTES, "each note has a meaning");
    uint32_t list[MAX_NOTES];
    int64_t count = 0;
    *out = 0;
    ATDB_TRY(ATDB_CUDNN(err, cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                      CUDNN_TYPE_NUMERICAL_NOTE, MAX_NOTES, &count,
                                                      list)));
    for (int64_t i = 0; i < count && i < MAX_NOTES; i++)
        *out |= list[i] < ATDB_COUNT(meanings) ? meanings[list[i]] : ATDB_NOTE_UNKNOWN;
    ATDB_TRY(ATDB_CUDNN(err, cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                      CUDNN_TYPE_BEHAVIOR_NOTE, MAX_NOTES, &count,
                                                      list)));
    for (int64_t i = 0; i < count && i < MAX_NOTES; i++)
        *out |= list[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION ? ATDB_NOTE_RUNTIME_COMPILED : 0;
    return ATDB_OK;
}

static atdb_status add_knob(atdb_descriptor choice, atdb_engine_config *config, atdb_error *err)
{
    int32_t type = 0;
    int64_t value = 0;
    ATDB_TRY(atdb_descriptor_get(choice, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE,
                                 &type, err));
    ATDB_TRY(atdb_descriptor_get(choice, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64,
                                 &value, err));
    if (value != (int32_t)value || !atdb_engine_config_set(config, type, (int32_t)value))
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "engine %d has knobs that we cannot store",
                         config->index);
    return ATDB_OK;
}

atdb_status atdb_engine_read(atdb_descriptor config, atdb_engine_item *out, atdb_error *err)
{
    atdb_engine_item item = {0};
    atdb_descriptor engine = NULL;
    atdb_descriptor knobs[ATDB_MAX_KNOBS + 1] = {0};
    size_t engines = 1;
    size_t knob_count = ATDB_COUNT(knobs);
    int64_t index = 0;
    atdb_status status =
        atdb_descriptor_get_children(config, CUDNN_ATTR_ENGINECFG_ENGINE,
                                     CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine, &engines, err);
    if (status == ATDB_OK)
        status = atdb_descriptor_get(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64,
                                     &index, err);
    item.config.index = (int32_t)index;
    if (status == ATDB_OK)
        status = atdb_engine_notes(engine, &item.notes, err);
    if (status == ATDB_OK)
        status = atdb_descriptor_get_children(config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                              CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, knobs,
                                              &knob_count, err);
    for (size_t i = 0; status == ATDB_OK && i < knob_count; i++)
        status = add_knob(knobs[i], &item.config, err);
    atdb_descriptors_destroy(knobs, ATDB_COUNT(knobs));
    atdb_descriptors_destroy(&engine, 1);
    if (status == ATDB_OK)
        *out = item;
    return status;
}

static atdb_status read_results(atdb_descriptor heuristic, atdb_engine_list *out, atdb_error *err)
{
    int64_t offered = 0;
    ATDB_TRY(ATDB_CUDNN(err, cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                      CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &offered,
                                                      NULL)));
    if (offered <= 0)
        return ATDB_OK;
    size_t count = (size_t)offered;
    atdb_descriptor *configs = calloc(count, sizeof *configs);
    atdb_engine_item *items = calloc(count, sizeof *items);
    atdb_status status = configs && items ? ATDB_OK : atdb_fail_nomem(err);
    if (status == ATDB_OK)
        status =
            atdb_descriptor_get_children(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                         CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, configs, &count, err);
    if (status == ATDB_OK) {
        for (size_t i = 0; i < count; i++)
            out->count += atdb_engine_read(configs[i], &items[out->count], NULL) == ATDB_OK;
        atdb_descriptors_destroy(configs, count);
        out->items = items;
    } else {
        free(items);
    }
    free(configs);
    return status;
}

atdb_status atdb_heuristic_build(atdb_descriptor graph, cudnnBackendHeurMode_t mode,
                                 atdb_descriptor *out, atdb_error *err)
{
    const atdb_attribute attributes[] = {
        {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &graph},
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
    };
    return atdb_descriptor_build(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes,
                                 ATDB_COUNT(attributes), out, err);
}

atdb_status atdb_engine_suggest(atdb_descriptor graph, cudnnBackendHeurMode_t mode,
                                atdb_engine_list *out, atdb_error *err)
{
    atdb_descriptor heuristic = NULL;
    *out = (atdb_engine_list){0};
    atdb_status status = atdb_heuristic_build(graph, mode, &heuristic, err);
    if (status == ATDB_OK)
        status = read_results(heuristic, out, err);
    atdb_descriptors_destroy(&heuristic, 1);
    return status == ATDB_ERR_UNSUPPORTED ? ATDB_OK : status;
}

static atdb_status write_knobs(atdb_descriptor engine, const atdb_engine_config *config,
                               atdb_descriptor *knobs, atdb_descriptor into, atdb_error *err)
{
    for (uint32_t i = 0; i < config->knob_count; i++) {
        int64_t value = config->knobs[i].value;
        const atdb_attribute choice[] = {
            {CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &config->knobs[i].type},
            {CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64, 1, &value},
        };
        ATDB_TRY(atdb_descriptor_build(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, choice,
                                       ATDB_COUNT(choice), &knobs[i], err));
    }
    const atdb_attribute attributes[] = {
        {CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine},
        {CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_TYPE_BACKEND_DESCRIPTOR, config->knob_count,
         knobs},
    };
    return atdb_descriptor_fill(into, attributes, ATDB_COUNT(attributes), err);
}

/* cuDNN copies a descriptor that is set as an attribute, so the knobs need not outlive this. */
atdb_status atdb_engine_configure(atdb_descriptor engine, const atdb_engine_config *config,
                                  atdb_descriptor into, atdb_error *err)
{
    atdb_descriptor knobs[ATDB_MAX_KNOBS] = {0};
    atdb_status status = write_knobs(engine, config, knobs, into, err);
    atdb_descriptors_destroy(knobs, ATDB_COUNT(knobs));
    return status;
}

atdb_status atdb_engine_write(atdb_descriptor graph, const atdb_engine_config *config,
                              atdb_descriptor into, atdb_error *err)
{
    atdb_descriptor engine = NULL;
    ATDB_TRY(atdb_engine_build(graph, config->index, &engine, err));
    atdb_status status = atdb_engine_configure(engine, config, into, err);
    atdb_descriptors_destroy(&engine, 1);
    return status;
}

static atdb_status build_config(atdb_descriptor graph, atdb_plan *plan, atdb_error *err)
{
    atdb_engine_item read;
    ATDB_TRY(ATDB_CUDNN(
        err, cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &plan->config)));
    ATDB_TRY(atdb_engine_write(graph, &plan->item.config, plan->config, err));
    ATDB_TRY(atdb_engine_read(plan->config, &read, err));
    plan->item.notes = read.notes;
    plan->read_back = read.config;
    return ATDB_OK;
}

atdb_status atdb_plan_finish(cudnnHandle_t handle, atdb_plan *plan, atdb_error *err)
{
    int64_t workspace_bytes = 0;
    const atdb_attribute attributes[] = {
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle},
        {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &plan->config},
    };
    ATDB_TRY(atdb_descriptor_build(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes,
                                   ATDB_COUNT(attributes), &plan->plan, err));
    ATDB_TRY(atdb_descriptor_get(plan->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                 CUDNN_TYPE_INT64, &workspace_bytes, err));
    plan->workspace_bytes = (size_t)workspace_bytes;
    return ATDB_OK;
}

atdb_status atdb_plan_build(cudnnHandle_t handle, atdb_descriptor graph,
                            const atdb_engine_config *config, atdb_plan *out, atdb_error *err)
{
    atdb_plan plan = {.item.config = *config};
    atdb_status status = build_config(graph, &plan, err);
    if (status == ATDB_OK)
        status = atdb_plan_finish(handle, &plan, err);
    if (status == ATDB_OK)
        *out = plan;
    else
        atdb_plan_release(&plan);
    return status;
}

static atdb_status first_that_builds(cudnnHandle_t handle, atdb_descriptor graph,
                                     const atdb_engine_list *list, const atdb_plan_filter *filter,
                                     atdb_plan *out, atdb_error *err)
{
    const atdb_limits *limits = &filter->limits;
    for (size_t i = 0; i < list->count; i++) {
        const atdb_engine_item *item = &list->items[i];
        const atdb_recipe recipe = atdb_recipe_of_engine(&item->config);
        if ((item->notes & limits->forbid) || atdb_is_avoided(&filter->avoided, &recipe) ||
            atdb_engine_set_has(&filter->skipped, item->config.index))
            continue;
        atdb_status status = atdb_plan_build(handle, graph, &item->config, out, err);
        if (status == ATDB_ERR_NOMEM)
            return status;
        if (status != ATDB_OK)
            continue;
        if (!limits->limit_workspace || out->workspace_bytes <= limits->workspace_bytes)
            return ATDB_OK;
        atdb_plan_release(out);
    }
    return atdb_fail(err, ATDB_ERR_UNSUPPORTED,
                     "cuDNN has no engine for this convolution within the limits");
}

atdb_status atdb_plan_build_listed(cudnnHandle_t handle, atdb_descriptor graph,
                                   const cudnnBackendHeurMode_t modes[2],
                                   const atdb_plan_filter *filter, atdb_plan *out, atdb_error *err)
{
    atdb_status status = ATDB_ERR_UNSUPPORTED;
    for (size_t i = 0; i < 2 && status == ATDB_ERR_UNSUPPORTED; i++) {
        atdb_engine_list list = {0};
        status = atdb_engine_suggest(graph, modes[i], &list, err);
        if (status == ATDB_OK)
            status = first_that_builds(handle, graph, &list, filter, out, err);
        free(list.items);
    }
    return status;
}

atdb_status atdb_plan_build_default(cudnnHandle_t handle, atdb_descriptor graph,
                                    const atdb_plan_filter *filter, atdb_plan *out, atdb_error *err)
{
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
    return atdb_plan_build_listed(handle, graph, modes, filter, out, err);
}

atdb_status atdb_plan_save(atdb_descriptor plan, char **json, size_t *size, atdb_error *err)
{
    const cudnnBackendAttributeName_t name = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
    int64_t length = 0;
    ATDB_TRY(
        ATDB_CUDNN(err, cudnnBackendGetAttribute(plan, name, CUDNN_TYPE_CHAR, 0, &length, NULL)));
    char *text = length > 0 ? calloc(1, (size_t)length + 1) : NULL;
    if (!text)
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "the plan cannot be saved");
    atdb_status status = ATDB_CUDNN(
        err, cudnnBackendGetAttribute(plan, name, CUDNN_TYPE_CHAR, length, &length, text));
    if (status != ATDB_OK) {
        free(text);
        return status;
    }
    *json = text;
    *size = strlen(text);
    return ATDB_OK;
}

atdb_status atdb_plan_restore(cudnnHandle_t handle, const char *json, size_t size,
                              atdb_descriptor *out, atdb_error *err)
{
    if (!handle)
        return atdb_fail(err, ATDB_ERR_INVALID, "restoring a plan takes a handle");
    char *text = strndup(json, size);
    if (!text)
        return atdb_fail_nomem(err);
    const atdb_attribute attributes[] = {
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle},
        {CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, (int64_t)strlen(text) + 1,
         text},
    };
    atdb_status status = atdb_descriptor_build(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes,
                                               ATDB_COUNT(attributes), out, err);
    free(text);
    return status;
}

void atdb_plan_release(atdb_plan *plan)
{
    atdb_descriptors_destroy(&plan->plan, 1);
    atdb_descriptors_destroy(&plan->config, 1);
}
