/* Choices for convolutions. */
#include "client/choice.h"
#include "gpu/conv.h"

#include <pthread.h>
#include <stdlib.h>

/* Built only if the tuned plan is refused at launch, since building can take a second. */
typedef struct fallback {
    pthread_mutex_t lock;
    atdb_plan plan;
} fallback;

typedef struct conv_choice {
    atdb_choice choice;
    atdb_limits limits;
    atdb_conv_graph graph;
    atdb_plan plan;
    fallback *fallback; /* apart, because running changes it and takes a const choice */
} conv_choice;

static void release(atdb_choice *choice)
{
    conv_choice *self = (conv_choice *)choice;
    if (self->fallback)
        atdb_plan_release(&self->fallback->plan);
    free(self->fallback);
    atdb_plan_release(&self->plan);
    atdb_conv_graph_release(&self->graph);
}

static bool is_tuned(const atdb_choice *choice)
{
    return choice->found.miss == ATDB_HIT &&
           choice->found.winner.recipe.kind != ATDB_RECIPE_LIBRARY;
}

static bool build_tuned(conv_choice *self, cudnnHandle_t handle)
{
    const atdb_recipe *recipe = &self->choice.found.winner.recipe;
    if (recipe->kind != ATDB_RECIPE_ENGINE ||
        atdb_plan_build(handle, self->graph.graph, &recipe->engine, &self->plan, NULL) != ATDB_OK)
        return false;
    if (!(self->plan.item.notes & ATDB_NOTE_UNKNOWN) &&
        (!self->limits.limit_workspace ||
         self->plan.workspace_bytes <= self->limits.workspace_bytes))
        return true;
    atdb_plan_release(&self->plan);
    return false;
}

/* If the library has nothing but picks to avoid, one of those runs, since we never fail a job. */
static atdb_status build_default(const conv_choice *self, cudnnHandle_t handle, atdb_limits limits,
                                 atdb_plan *out, atdb_error *err)
{
    const atdb_conv *conv = &self->choice.problem.conv;
    atdb_plan_filter filter = {limits, .avoided = atdb_avoid_list_picks(self->choice.found.avoid)};
    if (!atdb_avoided_is_empty(&filter.avoided) &&
        atdb_conv_default_plan(handle, conv, &self->graph, filter, out, NULL) == ATDB_OK)
        return ATDB_OK;
    filter.avoided = (atdb_avoided){0};
    return atdb_conv_default_plan(handle, conv, &self->graph, filter, out, err);
}

static atdb_status build(conv_choice *self, atdb_client *client, cudnnHandle_t handle,
                         const atdb_conv *conv, const atdb_limits *limits, atdb_error *err)
{
    atdb_choice *choice = &self->choice;
    self->fallback = malloc(sizeof *self->fallback);
    if (!self->fallback)
        return atdb_fail_nomem(err);
    *self->fallback = (fallback){.lock = PTHREAD_MUTEX_INITIALIZER};
    ATDB_TRY(atdb_conv_import(conv, &choice->problem, err));
    ATDB_TRY(atdb_limits_import(limits, &self->limits, err));
    ATDB_TRY(atdb_conv_graph_build(handle, &choice->problem.conv, &self->graph, err));

    atdb_choice_look_up(choice, client, &self->limits);
    atdb_avoid_list_hold(choice->found.avoid);
    if (is_tuned(choice) && !build_tuned(self, handle))
        atdb_choice_give_up(choice, ATDB_MISS_REFUSED);
    if (!is_tuned(choice))
        ATDB_TRY(build_default(self, handle, self->limits, &self->plan, err));
    choice->workspace_bytes = self->plan.workspace_bytes;
    return ATDB_OK;
}

atdb_status atdb_conv_choose(atdb_client *client, cudnnHandle_t handle, const atdb_conv *conv,
                             const atdb_limits *limits, atdb_choice **out, atdb_error *err)
{
    conv_choice *self = calloc(1, sizeof *self);
    if (!self)
        return atdb_fail_nomem(err);
    self->choice.release = release;
    atdb_status status = build(self, client, handle, conv, limits, err);
    if (status != ATDB_OK) {
        atdb_choice_free(&self->choice);
        return status;
    }
    *out = &self->choice;
    return ATDB_OK;
}

static atdb_status check_call(const atdb_choice *choice, const atdb_conv_call *call,
                              atdb_error *err)
{
    const void *pointers[ATDB_CONV_ROLES] = {call->x, call->w, call->y};
    for (int role = ATDB_X; role < ATDB_CONV_ROLES; role++) {
        uint32_t alignment = atdb_conv_tensor(&choice->problem.conv, role).alignment;
        if (!pointers[role] || (uintptr_t)pointers[role] % alignment)
            return atdb_fail(err, ATDB_ERR_INVALID, "%c is %p, but must be aligned to %u bytes",
                             "xwy"[role], pointers[role], alignment);
    }
    if (atdb_epilogue_adds_bias(choice->problem.conv.epilogue) != (call->bias != NULL) ||
        (uintptr_t)call->bias % ATDB_CONV_MAX_ALIGNMENT)
        return atdb_fail(
            err, ATDB_ERR_INVALID,
            "bias must be set, and aligned to 16 bytes, exactly if the epilogue has one");
    return ATDB_OK;
}

static atdb_status run_default(const conv_choice *self, const atdb_conv_call *call, atdb_error *err)
{
    atdb_limits limits = self->limits;
    limits.limit_workspace = 1;
    limits.workspace_bytes = call->workspace_bytes;
    fallback *other = self->fallback;
    atdb_status status = ATDB_OK;
    pthread_mutex_lock(&other->lock);
    if (!other->plan.plan)
        status = build_default(self, call->handle, limits, &other->plan, err);
    pthread_mutex_unlock(&other->lock);
    return status == ATDB_OK ? atdb_conv_launch(&other->plan, call, err) : status;
}

atdb_status atdb_conv_run(const atdb_choice *choice, const atdb_conv_call *theirs, atdb_error *err)
{
    atdb_conv_call call;
    ATDB_TRY(atdb_choice_check(choice, ATDB_KIND_CONV, err));
    if (!theirs)
        return atdb_fail(err, ATDB_ERR_INVALID, "the call is NULL");
    ATDB_TRY(atdb_struct_import(&call, sizeof call, theirs, theirs->struct_size,
                                ATDB_SIZE_THROUGH(atdb_conv_call, workspace_bytes),
                                "atdb_conv_call", err));
    ATDB_TRY(check_call(choice, &call, err));

    const conv_choice *self = (const conv_choice *)choice;
    atdb_status status = atdb_conv_launch(&self->plan, &call, err);
    if (status == ATDB_OK || status == ATDB_ERR_INVALID || !is_tuned(choice))
        return status;
    return run_default(self, &call, err);
}

atdb_status atdb_choice_plan(const atdb_choice *choice, cudnnBackendDescriptor_t *out,
                             atdb_error *err)
{
    ATDB_TRY(atdb_choice_check(choice, ATDB_KIND_CONV, err));
    *out = ((const conv_choice *)choice)->plan.plan;
    return ATDB_OK;
}
