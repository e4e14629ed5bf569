#include "record/other_keys.h"

#include "record/artifact.h"
#include "record/ban.h"
#include "record/plan_block.h"

static atdb_status check_plan(const Atdb__PlanKey *plan, atdb_error *err)
{
    Atdb__Recipe recipe = ATDB__RECIPE__INIT;
    recipe.kind_case = ATDB__RECIPE__KIND_ENGINE;
    recipe.engine = plan->engine;
    if (!plan->graph.len || !plan->engine || atdb_recipe_decode(&recipe).kind != ATDB_RECIPE_ENGINE)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "a plan's key needs a graph, and an engine with its knobs in order");
    return atdb_block_check_key(plan, err);
}

static atdb_status normalise_ban(atdb_arena *arena, Atdb__Problem *problem, atdb_error *err)
{
    bool whole = problem->deny->whole;
    atdb_recipe recipe = atdb_recipe_decode(problem->deny->recipe);
    if (recipe.kind != ATDB_RECIPE_LT && recipe.kind != ATDB_RECIPE_ENGINE)
        return atdb_fail(err, ATDB_ERR_INVALID, "a ban needs a cuBLASLt or cuDNN configuration");
    recipe = atdb_recipe_as_banned(recipe, whole);
    problem->deny = atdb_message_new(arena, &atdb__deny_key__descriptor);
    if (!problem->deny)
        return atdb_fail_nomem(err);
    problem->deny->whole = whole;
    problem->deny->recipe = atdb_recipe_encode(arena, &recipe);
    return problem->deny->recipe ? ATDB_OK : atdb_fail_nomem(err);
}

atdb_status atdb_other_key_normalise(atdb_arena *arena, const Atdb__Problem *given,
                                     Atdb__Problem **out, atdb_error *err)
{
    ATDB_TRY(atdb_refuse_unknown(given, err));
    Atdb__Problem *problem = atdb_message_new(arena, &atdb__problem__descriptor);
    if (!problem)
        return atdb_fail_nomem(err);
    *problem = *given;
    if (problem->kind_case == ATDB__PROBLEM__KIND_PLAN)
        ATDB_TRY(check_plan(problem->plan, err));
    else if (problem->kind_case == ATDB__PROBLEM__KIND_ARTIFACT)
        ATDB_TRY(atdb_artifact_check_key(problem->artifact, err));
    else if (problem->kind_case == ATDB__PROBLEM__KIND_DENY)
        ATDB_TRY(normalise_ban(arena, problem, err));
    else if (problem->kind_case == ATDB__PROBLEM__KIND_FOREIGN && !*problem->foreign->format)
        return atdb_fail(err, ATDB_ERR_INVALID, "a foreign entry's key names no format");
    *out = problem;
    return ATDB_OK;
}
