#include "client/choice.h"

#include "problem/problem.h"

#include <stdlib.h>

void atdb_choice_look_up(atdb_choice *choice, atdb_client *client, const atdb_limits *limits)
{
    choice->found.miss = ATDB_MISS_UNREACHABLE;
    if (client)
        atdb_client_find(client, &choice->problem, 1, limits, &choice->found, NULL);
    if (choice->found.miss == ATDB_HIT && !atdb_candidate_fits(&choice->found.winner, limits))
        atdb_choice_give_up(choice, ATDB_MISS_OUTSIDE_LIMITS);
}

void atdb_choice_give_up(atdb_choice *choice, atdb_miss why)
{
    choice->found =
        (atdb_found){.miss = why, .hash = choice->found.hash, .avoid = choice->found.avoid};
}

atdb_status atdb_choice_check(const atdb_choice *choice, atdb_kind kind, atdb_error *err)
{
    if (choice && choice->problem.kind == kind)
        return ATDB_OK;
    return atdb_fail(err, ATDB_ERR_INVALID, "the choice is not one for a %s",
                     atdb_name_of(&atdb_kind_names, kind));
}

void atdb_choice_answer(const atdb_choice *choice, atdb_answer *answer)
{
    atdb_answer_export(&choice->found, answer, NULL);
}

size_t atdb_choice_workspace_bytes(const atdb_choice *choice)
{
    return choice->workspace_bytes;
}

void atdb_choice_free(atdb_choice *choice)
{
    if (!choice)
        return;
    if (choice->release)
        choice->release(choice);
    atdb_avoid_list_release(choice->found.avoid);
    free(choice);
}
