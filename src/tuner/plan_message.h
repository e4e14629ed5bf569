/* A plan that cuDNN has built, as a record holds it. */
#ifndef ATDB_TUNER_PLAN_MESSAGE_H
#define ATDB_TUNER_PLAN_MESSAGE_H

#include "gpu/engine.h"
#include "record/record.h"

atdb_status atdb_plan_to_message(atdb_descriptor plan, atdb_arena *arena, Atdb__Plan **out,
                                 atdb_error *err);

#endif
