/* What a choice holds. Each kind of problem has a file of its own that makes and runs them. */
#ifndef ATDB_CLIENT_CHOICE_H
#define ATDB_CLIENT_CHOICE_H

#include "client/client.h"

#include <atdb/choice.h>

/* The first member of each kind's own struct. */
struct atdb_choice {
    atdb_problem problem; /* only its kind is set, if the call is not one that we model */
    atdb_found found;     /* a finished choice holds its `avoid` */
    size_t workspace_bytes;
    void (*release)(atdb_choice *choice); /* all but the struct itself; may be NULL */
};

/* Looks the choice's problem up. Whatever goes wrong leaves a miss. */
void atdb_choice_look_up(atdb_choice *choice, atdb_client *client, const atdb_limits *limits);

/* Turns a hit into a miss. */
void atdb_choice_give_up(atdb_choice *choice, atdb_miss why);

atdb_status atdb_choice_check(const atdb_choice *choice, atdb_kind kind, atdb_error *err);

#endif
