/* The stand-in's cuDNN: its engines, the heuristics that list them, and plans that run them. */
#include "tests/standin/cudnn/dnn.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOTE(name) (1U << CUDNN_NUMERICAL_NOTE_##name)
#define CHILD CUDNN_TYPE_BACKEND_DESCRIPTOR

enum { PLAIN, TILED, ABSENT, ATOMIC, COMPILED, FASTEST, UNLISTED, NARROWING, FUSING, ENGINES };
enum { MAX_KNOBS = 2, END = -1 };
#define NOTE_FROM_THE_FUTURE 20
#define KNOB_FROM_THE_FUTURE 99

typedef struct knob {
    cudnnBackendKnobType_t type;
    int64_t least, most;
    double cost_per_step;
} knob;

static const struct engine {
    double cost; /* 0: it supports nothing */
    unsigned notes;
    int alignment, workspace_bytes, knob_count;
    knob knobs[MAX_KNOBS];
    bool compiles;
} engines[ENGINES] = {
    [PLAIN] = {.cost = 2},
    [TILED] = {1, NOTE(TENSOR_CORE), 16, .knob_count = 2,
               .knobs = {{CUDNN_KNOB_TYPE_STAGES, 2, 4, 0.05},
                         {CUDNN_KNOB_TYPE_TILE_SIZE, 0, 3, -0.05}}},
    [ATOMIC] = {.cost = 0.7, .notes = NOTE(NONDETERMINISTIC)},
    [COMPILED] = {0.9, .workspace_bytes = 2 << 20, .compiles = true},
    [FASTEST] = {0.6, .alignment = 16, .workspace_bytes = 4096},
    /* It would win every test's tuning if that knob were turned. */
    [UNLISTED] = {0.8, .knob_count = 1, .knobs = {{KNOB_FROM_THE_FUTURE, 0, 1, -0.7}}},
    [NARROWING] = {0.4, NOTE(TENSOR_CORE) | NOTE(DOWN_CONVERT_INPUTS), .alignment = 16},
    [FUSING] = {1, NOTE(TENSOR_CORE), .workspace_bytes = 256, .knob_count = 1,
                .knobs = {{CUDNN_KNOB_TYPE_KERNEL_CFG, 6, 7, 0.1}}, .compiles = true},
};

/* An engine, with each knob's distance from its least value. */
typedef struct choice {
    int64_t index, steps[MAX_KNOBS];
} choice;

/* As in the real one, some of what a heuristic lists will not finalise. */
static const choice mode_a[] = {{NARROWING, {0}}, {TILED, {0, 0}}, {TILED, {0, 1}}, {ABSENT, {0}},
                                {COMPILED, {0}},  {PLAIN, {0}},    {ATOMIC, {0}},   {END, {0}}};
static const choice mode_b[] = {{TILED, {0, 1}}, {FASTEST, {0}}, {TILED, {1, 0}}, {END, {0}}};
static const choice fallback[] = {{PLAIN, {0}}, {END, {0}}};
static const choice depthwise[] = {
    {COMPILED, {0}}, {TILED, {0}}, {PLAIN, {0}}, {ATOMIC, {0}}, {END, {0}}};
static const choice fusing[] = {{FUSING, {0}}, {FUSING, {1}}, {END, {0}}};

static cudnnStatus_t read_graph(const dnn_descriptor *graph, dnn_conv *out)
{
    int64_t count = 0;
    dnn_descriptor *const *operations =
        dnn_values(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, CHILD, &count);
    return count == 2 ? dnn_fusion_read(operations[0], operations[1], out)
                      : dnn_conv_read(count == 1 ? operations[0] : NULL, out);
}

static bool is_depthwise(const dnn_conv *conv)
{
    return conv->tensors[DNN_W].sizes[1] == 1 && conv->tensors[DNN_X].sizes[1] > 1;
}

static const choice *list_of(int64_t mode, const dnn_conv *conv)
{
    if (conv->fused)
        return fusing;
    if (mode == CUDNN_HEUR_MODE_B || mode == CUDNN_HEUR_MODE_FALLBACK)
        return mode == CUDNN_HEUR_MODE_B ? mode_b : fallback;
    return is_depthwise(conv) ? depthwise : mode_a;
}

static bool supports(int64_t index, const dnn_conv *conv)
{
    for (int role = DNN_X; role < DNN_ROLES; role++)
        if (conv->alignments[role] < engines[index].alignment)
            return false;
    return engines[index].cost > 0 && conv->fused == (index == FUSING) &&
           (index != NARROWING || conv->tensors[DNN_X].type == STANDIN_FP32);
}

static void put_number(dnn_descriptor *descriptor, cudnnBackendAttributeName_t name, int64_t value)
{
    dnn_put(descriptor, name, CUDNN_TYPE_INT64, 1, &value);
}

/* Takes the children. */
static void put_children(dnn_descriptor *descriptor, cudnnBackendAttributeName_t name,
                         dnn_descriptor **children, int count)
{
    for (int i = 0; i < count; i++)
        children[i]->finalised = true;
    dnn_put(descriptor, name, CHILD, count, children);
    for (int i = 0; i < count; i++)
        dnn_free(children[i]);
}

cudnnStatus_t dnn_finalise_graph(dnn_descriptor *graph)
{
    dnn_conv conv;
    DNN_TRY(read_graph(graph, &conv));
    put_number(graph, CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, conv.fused ? ENGINES : FUSING);
    return CUDNN_STATUS_SUCCESS;
}

static void describe_engine(dnn_descriptor *descriptor, int64_t index)
{
    const struct engine *engine = &engines[index];
    const int32_t compiled = CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
    int32_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int count = 0;
    for (int note = 0; note < CUDNN_NUMERICAL_NOTE_TYPE_COUNT; note++)
        if (engine->notes >> note & 1)
            notes[count++] = note;
    if (standin_fault_of(index == FASTEST, false) == FAULT_UNKNOWN_NOTE)
        notes[count++] = NOTE_FROM_THE_FUTURE;
    dnn_put(descriptor, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, count, notes);
    dnn_put(descriptor, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, engine->compiles,
            &compiled);

    dnn_descriptor *infos[MAX_KNOBS];
    for (count = 0; count < engine->knob_count; count++) {
        const knob *at = &engine->knobs[count];
        infos[count] = dnn_new(CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR);
        dnn_put(infos[count], CUDNN_ATTR_KNOB_INFO_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &at->type);
        put_number(infos[count], CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE, at->least);
        put_number(infos[count], CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE, at->most);
        put_number(infos[count], CUDNN_ATTR_KNOB_INFO_STRIDE, 1);
    }
    put_children(descriptor, CUDNN_ATTR_ENGINE_KNOB_INFO, infos, count);
}

static cudnnStatus_t read_engine(const dnn_descriptor *engine, dnn_conv *conv, int64_t *index)
{
    *index = dnn_number(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64);
    if (*index < 0 || *index >= ENGINES)
        return dnn_fail(CUDNN_STATUS_BAD_PARAM, "there is no engine of that index");
    DNN_TRY(read_graph(dnn_child(engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH), conv));
    return supports(*index, conv)
               ? CUDNN_STATUS_SUCCESS
               : dnn_fail(CUDNN_STATUS_NOT_SUPPORTED, "the engine cannot run this graph");
}

cudnnStatus_t dnn_finalise_engine(dnn_descriptor *engine)
{
    dnn_conv conv;
    int64_t index = 0;
    DNN_TRY(read_engine(engine, &conv, &index));
    if (!dnn_child(engine, (cudnnBackendAttributeName_t)ATDB_DNN_ENGINE_DEVICEPROP) &&
        dnn_number(dnn_child(engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH),
                   CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE) <= 0)
        return dnn_fail(CUDNN_STATUS_BAD_PARAM,
                        "there is neither a handle nor a device's properties");
    describe_engine(engine, index);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t read_knob(const dnn_descriptor *given, choice *out)
{
    const struct engine *engine = &engines[out->index];
    int64_t type = dnn_number(given, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE);
    int64_t value = dnn_number(given, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64);
    for (int i = 0; i < engine->knob_count; i++) {
        const knob *at = &engine->knobs[i];
        if (at->type == type && value >= at->least && value <= at->most) {
            out->steps[i] = value - at->least;
            return CUDNN_STATUS_SUCCESS;
        }
    }
    return dnn_fail(CUDNN_STATUS_NOT_SUPPORTED, "the engine has no such knob or value");
}

static cudnnStatus_t read_config(const dnn_descriptor *config, dnn_conv *conv, choice *out)
{
    int64_t count = 0;
    dnn_descriptor *const *knobs =
        dnn_values(config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CHILD, &count);
    *out = (choice){0};
    DNN_TRY(read_engine(dnn_child(config, CUDNN_ATTR_ENGINECFG_ENGINE), conv, &out->index));
    for (int64_t i = 0; i < count; i++)
        DNN_TRY(read_knob(knobs[i], out));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t dnn_finalise_config(dnn_descriptor *config)
{
    dnn_conv conv;
    choice chosen;
    if (!dnn_values(config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CHILD, NULL))
        put_children(config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, NULL, 0);
    return read_config(config, &conv, &chosen);
}

static dnn_descriptor *make_config(dnn_descriptor *graph, const choice *chosen)
{
    dnn_descriptor *engine = dnn_new(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    dnn_put(engine, CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CHILD, 1, &graph);
    put_number(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, chosen->index);
    describe_engine(engine, chosen->index);

    dnn_descriptor *knobs[MAX_KNOBS];
    int count = 0;
    for (; count < engines[chosen->index].knob_count; count++) {
        const knob *at = &engines[chosen->index].knobs[count];
        knobs[count] = dnn_new(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
        dnn_put(knobs[count], CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &at->type);
        put_number(knobs[count], CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE,
                   at->least + chosen->steps[count]);
    }
    dnn_descriptor *config = dnn_new(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    put_children(config, CUDNN_ATTR_ENGINECFG_ENGINE, &engine, 1);
    put_children(config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs, count);
    return config;
}

cudnnStatus_t dnn_finalise_heuristic(dnn_descriptor *heuristic)
{
    dnn_descriptor *graph = dnn_child(heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    int64_t mode = dnn_number(heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE);
    dnn_conv conv;
    if (mode < 0 || mode >= CUDNN_HEUR_MODES_COUNT)
        return dnn_fail(CUDNN_STATUS_BAD_PARAM, "there is no such heuristic mode");
    DNN_TRY(read_graph(graph, &conv));

    dnn_descriptor *configs[COUNT(mode_a)];
    int count = 0;
    for (const choice *at = list_of(mode, &conv); at->index != END; at++)
        if (at->index == ABSENT || supports(at->index, &conv))
            configs[count++] = make_config(graph, at);
    put_children(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, configs, count);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t read_plan(const dnn_descriptor *plan, dnn_conv *conv, choice *out)
{
    return read_config(dnn_child(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG), conv, out);
}

static bool restored_fails_at(const char *when)
{
    const char *told = getenv("STANDIN_SPOIL_RESTORED");
    return told && strcmp(told, when) == 0;
}

static cudnnStatus_t restore(dnn_descriptor *plan, const char *json, size_t size)
{
    if (dnn_child(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG))
        return dnn_fail(CUDNN_STATUS_BAD_PARAM, "the plan has both a configuration and JSON");
    if (dnn_number(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE) <= 0)
        standin_abort("cuDNN would crash", "a plan is restored without a handle");
    dnn_descriptor *config = restored_fails_at("finalise") ? NULL : dnn_json_read(json, size);
    if (!config) {
        standin_log("refuse json");
        return dnn_fail(CUDNN_STATUS_BAD_PARAM, "the JSON is damaged");
    }
    put_children(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &config, 1);
    plan->spoiled = restored_fails_at("launch") || (restored_fails_at("tuners-launch") &&
                                                    memmem(json, size, BY_TUNER, strlen(BY_TUNER)));
    return CUDNN_STATUS_SUCCESS;
}

static void take_time_to_compile(void)
{
    static atomic_long compiled;
    const char *slow_one = getenv("STANDIN_NEW_KERNEL_AT");
    if (getenv("STANDIN_COMPILES_SLOWLY"))
        usleep(300000);
    if (slow_one && ++compiled == strtol(slow_one, NULL, 10))
        sleep(2);
}

cudnnStatus_t dnn_finalise_plan(dnn_descriptor *plan)
{
    dnn_conv conv;
    choice chosen;
    int64_t size = 0;
    const char *json =
        dnn_values(plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, &size);
    if (json)
        DNN_TRY(restore(plan, json, size));
    DNN_TRY(read_plan(plan, &conv, &chosen));
    standin_log("%s engine=%d",
                json                             ? "restore"
                : engines[chosen.index].compiles ? "compile"
                                                 : "build",
                (int)chosen.index);
    if (!json && engines[chosen.index].compiles)
        take_time_to_compile();
    put_number(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
               engines[chosen.index].workspace_bytes);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t bind(const dnn_descriptor *pack, dnn_conv *conv)
{
    int64_t count = 0;
    const int64_t *uids =
        dnn_values(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, &count);
    void *const *pointers =
        dnn_values(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, NULL);
    void *const *workspace =
        dnn_values(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, NULL);
    for (int role = DNN_X; role < DNN_ROLES; role++) {
        for (int64_t i = 0; i < count; i++)
            if (uids[i] == conv->uids[role])
                conv->tensors[role].data = pointers[i];
        if (!conv->tensors[role].data)
            return dnn_fail(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "a tensor has no pointer");
        if ((uintptr_t)conv->tensors[role].data % conv->alignments[role])
            return dnn_fail(CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER, "a pointer is misaligned");
    }
    conv->kernel.workspace = workspace ? *workspace : NULL;
    if (!conv->fused) {
        dnn_conv_prepare(conv);
        return CUDNN_STATUS_SUCCESS;
    }
    for (int64_t i = 0; i < count; i++)
        if (uids[i] == conv->scalar_uid && pointers[i]) {
            dnn_fusion_prepare(conv, *(const float *)pointers[i]);
            return CUDNN_STATUS_SUCCESS;
        }
    return dnn_fail(CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the scalar has no pointer");
}

/* Completes the kernel with all that the engine decides, and gives its cost. */
static double apply_choice(const choice *chosen, dnn_conv *conv)
{
    const struct engine *engine = &engines[chosen->index];
    standin_kernel *kernel = &conv->kernel;
    int64_t leader = conv->fused                                    ? FUSING
                     : is_depthwise(conv) || !supports(TILED, conv) ? COMPILED
                                                                    : TILED;
    bool first = chosen->index == leader && !chosen->steps[0] && !chosen->steps[1];
    kernel->fault = standin_fault_of(chosen->index == FASTEST, first);
    kernel->workspace_bytes = kernel->used_workspace_bytes = engine->workspace_bytes;
    kernel->unordered = engine->notes & NOTE(NONDETERMINISTIC);
    if (kernel->left.type == STANDIN_FP32 && (engine->notes & NOTE(TENSOR_CORE)))
        kernel->input_rounding = chosen->index == NARROWING ? STANDIN_BF16 : STANDIN_TF32;
    if (kernel->left.type == STANDIN_FP32 && kernel->fault == FAULT_HIDDEN_TF32)
        kernel->input_rounding = STANDIN_TF32;
    double cost = first && is_depthwise(conv) ? engine->cost / 2 : engine->cost;
    for (int i = 0; i < engine->knob_count; i++)
        cost += engine->knobs[i].cost_per_step * (double)chosen->steps[i];
    return cost;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t opaque_plan,
                                  cudnnBackendDescriptor_t opaque_pack)
{
    const dnn_descriptor *plan = opaque_plan;
    const dnn_descriptor *pack = opaque_pack;
    dnn_conv conv;
    choice chosen;
    if (!handle || !plan || !pack || !plan->finalised || !pack->finalised)
        return dnn_fail(CUDNN_STATUS_BAD_PARAM, "it needs a handle, and a finalised plan and pack");
    DNN_TRY(read_plan(plan, &conv, &chosen));
    DNN_TRY(bind(pack, &conv));
    double cost = apply_choice(&chosen, &conv);
    if (conv.kernel.fault == FAULT_REFUSED || plan->spoiled) {
        standin_log("refuse engine=%d", (int)chosen.index);
        return dnn_fail(CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM, "the launch was refused");
    }
    standin_log("execute engine=%d steps=%d,%d stream=%s", (int)chosen.index, (int)chosen.steps[0],
                (int)chosen.steps[1], standin_stream_name(handle->stream));
    if (standin_kernel_submit(handle->stream, &conv.kernel, sizeof conv, cost))
        return dnn_fail(CUDNN_STATUS_EXECUTION_FAILED_CUDART, "the stream or context is unusable");
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetExecutionPlanWorkspaceSize(cudnnHandle_t handle,
                                                 cudnnBackendDescriptor_t plan,
                                                 cudnnBackendDescriptor_t pack, size_t *bytes)
{
    if (!handle || !pack)
        return dnn_fail(CUDNN_STATUS_BAD_PARAM, "it needs a handle and a pack");
    return cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                    CUDNN_TYPE_INT64, 1, NULL, bytes);
}

cudnnStatus_t cudnnBackendPopulateCudaGraph(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                            cudnnBackendDescriptor_t pack, cudaGraph_t graph)
{
    struct cudnnContext capturing = {&(struct CUstream_st){.capture = graph}};
    return cudnnBackendExecute(handle && graph ? &capturing : NULL, plan, pack);
}

/* The earlier launch stays in the graph, and this one overwrites its output. */
cudnnStatus_t cudnnBackendUpdateCudaGraph(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                          cudnnBackendDescriptor_t pack, cudaGraph_t graph)
{
    return cudnnBackendPopulateCudaGraph(handle, plan, pack, graph);
}
