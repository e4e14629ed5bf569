#include "tuner/conv/plan_records.h"

#include "gpu/conv.h"
#include "record/key.h"
#include "tuner/plan_message.h"

#include <string.h>

static ProtobufCBinaryData keep_text(atdb_arena *arena, const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)atdb_arena_strdup(arena, text)};
}

static Atdb__Record *make_record(atdb_arena *arena, const atdb_conv *conv, const atdb_plan *built,
                                 Atdb__Plan *plan)
{
    atdb_recipe recipe = atdb_recipe_of_engine(&built->read_back); /* as a job will read it */
    Atdb__Recipe *encoded = atdb_recipe_encode(arena, &recipe);
    Atdb__Record *record = atdb_message_new(arena, &atdb__record__descriptor);
    Atdb__Key *key = atdb_message_new(arena, &atdb__key__descriptor);
    Atdb__Problem *problem = atdb_message_new(arena, &atdb__problem__descriptor);
    Atdb__PlanKey *plan_key = atdb_message_new(arena, &atdb__plan_key__descriptor);
    if (!encoded || !record || !key || !problem || !plan_key)
        return NULL;
    plan_key->graph = keep_text(arena, atdb_conv_print_of(conv).text);
    plan_key->engine = encoded->engine;
    problem->kind_case = ATDB__PROBLEM__KIND_PLAN;
    problem->plan = plan_key;
    key->problem = problem;
    record->key = key;
    record->body_case = ATDB__RECORD__BODY_PLAN;
    record->plan = plan;
    return record;
}

Atdb__Record *atdb_plan_record(const atdb_problem *problem, const atdb_trial *trial,
                               atdb_arena *arena)
{
    const atdb_plan *built = trial->prepared;
    Atdb__Plan *plan = NULL;
    if (!(built->item.notes & ATDB_NOTE_RUNTIME_COMPILED) ||
        atdb_plan_to_message(built->plan, arena, &plan, NULL) != ATDB_OK)
        return NULL;
    return make_record(arena, &problem->conv, built, plan);
}
