/* Choices for the caller's own cuBLASLt calls. */
#include "client/choice.h"
#include "gpu/next_pick.h"
#include "gpu/scratch.h"

#include <stdlib.h>
#include <string.h>

typedef struct gemm_choice {
    atdb_choice choice;
    atdb_prepared_gemm best, plain; /* the same, unless the best pads its operands */
    atdb_limits limits;
} gemm_choice;

static atdb_status import_call(const atdb_matmul_call *theirs, atdb_matmul_call *out,
                               atdb_error *err)
{
    if (!theirs)
        return atdb_fail(err, ATDB_ERR_INVALID, "the call is NULL");
    return atdb_struct_import(out, sizeof *out, theirs, theirs->struct_size,
                              ATDB_SIZE_THROUGH(atdb_matmul_call, stream), "atdb_matmul_call", err);
}

atdb_status atdb_matmul_problem(const atdb_matmul_call *theirs, atdb_gemm *out, atdb_error *err)
{
    atdb_matmul_call call;
    atdb_gemm gemm;
    ATDB_TRY(import_call(theirs, &call, err));
    ATDB_TRY(atdb_lt_read_gemm(&call, &gemm, err));
    size_t size = out->struct_size;
    if (size < ATDB_SIZE_THROUGH(atdb_gemm, align_bias))
        return atdb_fail(err, ATDB_ERR_INVALID, "atdb_gemm.struct_size is not set");
    ATDB_TRY(atdb_struct_import(out, size, &gemm, sizeof gemm, sizeof gemm, "atdb_gemm", err));
    out->struct_size = size;
    return ATDB_OK;
}

static atdb_limits within_workspace(atdb_limits limits, const atdb_matmul_call *call)
{
    size_t available = call->workspace ? call->workspace_bytes : 0;
    if (!limits.limit_workspace || limits.workspace_bytes > available)
        limits.workspace_bytes = available;
    limits.limit_workspace = 1;
    return limits;
}

static atdb_status find_default(const atdb_matmul_call *call, atdb_limits limits,
                                atdb_prepared_gemm *out, atdb_error *err)
{
    atdb_algo algo;
    ATDB_TRY(atdb_algo_default(call, within_workspace(limits, call).workspace_bytes,
                               atdb_algo_schemes(limits.forbid), &algo, err));
    *out = (atdb_prepared_gemm){
        .recipe.kind = ATDB_RECIPE_LT, .algo = algo.algo, .workspace_bytes = algo.workspace_bytes};
    return ATDB_OK;
}

/* False if the library's default is to run. */
static bool find_tuned(atdb_choice *choice, atdb_client *client, const atdb_matmul_call *call,
                       const atdb_limits *limits, atdb_prepared_gemm *out)
{
    atdb_choice_look_up(choice, client, limits);
    if (choice->found.winner.recipe.kind == ATDB_RECIPE_LIBRARY)
        return false;
    if (choice->found.miss == ATDB_HIT &&
        (atdb_gemm_prepare(call, &choice->problem.gemm, &choice->found.winner.recipe, out, NULL) !=
             ATDB_OK ||
         out->workspace_bytes > limits->workspace_bytes))
        atdb_choice_give_up(choice, ATDB_MISS_REFUSED);
    return choice->found.miss == ATDB_HIT;
}

static bool poses_same_gemm(const gemm_choice *self, const atdb_matmul_call *call)
{
    atdb_gemm gemm;
    return atdb_lt_read_gemm(call, &gemm, NULL) == ATDB_OK &&
           memcmp(&gemm, &self->choice.problem.gemm, sizeof gemm) == 0;
}

/* Bans hold for any GEMM, and wrong picks only for the one that was looked up. Unless there are
 * none, it gives the call's GEMM too. */
static atdb_avoided avoided_for(const gemm_choice *self, const atdb_matmul_call *call,
                                atdb_gemm *gemm)
{
    atdb_avoided avoided = atdb_avoid_list_picks(self->choice.found.avoid);
    if (atdb_avoided_is_empty(&avoided) || atdb_lt_read_gemm(call, gemm, NULL) != ATDB_OK)
        return (atdb_avoided){0};
    if (!poses_same_gemm(self, call))
        avoided.wrong = NULL;
    return avoided;
}

static atdb_default_call usual_call(atdb_limits limits, const atdb_matmul_call *call)
{
    const uint64_t bytes = within_workspace(limits, call).workspace_bytes;
    return (atdb_default_call){.workspace_bytes = bytes < UINT32_MAX ? bytes : UINT32_MAX};
}

/* False if the library's own pick may run the call. */
static bool find_next_pick(const gemm_choice *self, const atdb_matmul_call *call,
                           atdb_limits limits, atdb_prepared_gemm *out)
{
    atdb_gemm gemm;
    const atdb_avoided avoided = avoided_for(self, call, &gemm);
    if (atdb_avoided_is_empty(&avoided))
        return false;
    const atdb_default_call usual = usual_call(limits, call);
    atdb_matmul_call descriptors = {.handle = call->handle};
    const bool found = atdb_lt_descriptors_create(&gemm, &descriptors, NULL) == ATDB_OK &&
                       atdb_next_pick(&descriptors, &gemm, &usual, atdb_algo_schemes(limits.forbid),
                                      &avoided, out) == ATDB_OK;
    atdb_lt_descriptors_release(&descriptors);
    return found;
}

static atdb_status fall_back(const gemm_choice *self, const atdb_matmul_call *call,
                             atdb_limits limits, atdb_prepared_gemm *out, atdb_error *err)
{
    return find_next_pick(self, call, limits, out) ? ATDB_OK : find_default(call, limits, out, err);
}

static atdb_status find_both(gemm_choice *self, atdb_client *client, const atdb_matmul_call *call,
                             atdb_error *err)
{
    atdb_choice *choice = &self->choice;
    atdb_limits limits = within_workspace(self->limits, call);
    bool tuned = false;
    if (atdb_lt_read_gemm(call, &choice->problem.gemm, NULL) == ATDB_OK)
        tuned = find_tuned(choice, client, call, &limits, &self->best);
    else
        atdb_choice_give_up(choice, ATDB_MISS_NOT_MODELLED);
    if (!tuned)
        ATDB_TRY(fall_back(self, call, limits, &self->best, err));
    self->plain = self->best;
    if (!self->best.scratch_bytes)
        return ATDB_OK;

    atdb_choice unpadded = *choice;
    limits.scratch_bytes = 0;
    return find_tuned(&unpadded, client, call, &limits, &self->plain)
               ? ATDB_OK
               : fall_back(self, call, limits, &self->plain, err);
}

atdb_status atdb_matmul_choose(atdb_client *client, const atdb_matmul_call *theirs,
                               const atdb_limits *limits, atdb_choice **out, atdb_error *err)
{
    atdb_matmul_call call;
    gemm_choice made = {.choice.problem.kind = ATDB_KIND_GEMM};
    ATDB_TRY(import_call(theirs, &call, err));
    ATDB_TRY(atdb_limits_import(limits, &made.limits, err));
    if (!made.limits.limit_scratch)
        made.limits.scratch_bytes = atdb_scratch_default_limit();
    made.limits.limit_scratch = 1;
    ATDB_TRY(find_both(&made, client, &call, err));
    size_t most = made.best.workspace_bytes;
    made.choice.workspace_bytes =
        made.plain.workspace_bytes > most ? made.plain.workspace_bytes : most;

    gemm_choice *self = malloc(sizeof *self);
    if (!self)
        return atdb_fail_nomem(err);
    *self = made;
    atdb_avoid_list_hold(self->choice.found.avoid);
    *out = &self->choice;
    return ATDB_OK;
}

static bool still_applies(const gemm_choice *self, const atdb_matmul_call *call)
{
    return within_workspace(self->limits, call).workspace_bytes >= self->choice.workspace_bytes &&
           poses_same_gemm(self, call);
}

atdb_status atdb_matmul_run(const atdb_choice *choice, const atdb_matmul_call *theirs,
                            atdb_error *err)
{
    atdb_matmul_call call;
    ATDB_TRY(atdb_choice_check(choice, ATDB_KIND_GEMM, err));
    ATDB_TRY(import_call(theirs, &call, err));
    const gemm_choice *self = (const gemm_choice *)choice;
    const atdb_gemm *gemm = &choice->problem.gemm;
    atdb_scratch_use use = {.limit_bytes = self->limits.scratch_bytes};
    if (still_applies(self, &call) &&
        (atdb_scratch_launch(&self->best, gemm, &call, &use, NULL) == ATDB_OK ||
         (self->best.scratch_bytes &&
          atdb_gemm_launch(&self->plain, gemm, &call, NULL) == ATDB_OK)))
        return ATDB_OK;

    atdb_gemm posed;
    const atdb_avoided avoided = avoided_for(self, &call, &posed);
    const atdb_default_call usual = usual_call(self->limits, &call);
    if (atdb_next_pick_launch(&call, &posed, &usual, atdb_algo_schemes(self->limits.forbid),
                              &avoided) == ATDB_OK)
        return ATDB_OK;
    atdb_prepared_gemm fallback;
    ATDB_TRY(find_default(&call, self->limits, &fallback, err));
    return atdb_algo_launch(&call, &fallback.algo, err);
}

atdb_status atdb_choice_algo(const atdb_choice *choice, cublasLtMatmulAlgo_t *out, atdb_error *err)
{
    ATDB_TRY(atdb_choice_check(choice, ATDB_KIND_GEMM, err));
    *out = ((const gemm_choice *)choice)->plain.algo;
    return ATDB_OK;
}
