/* The library's own picks that a choice must not fall back to, as the daemon told of them. A list
 * never changes. Equal ones are shared, so that a cached answer holds only a pointer. */
#ifndef ATDB_CLIENT_AVOID_LIST_H
#define ATDB_CLIENT_AVOID_LIST_H

#include "api.pb-c.h"
#include "problem/defaults.h"
#include "problem/problem.h"

typedef struct atdb_avoid_list atdb_avoid_list;

/* All that one client has seen. Zero is empty. Thread-safe. */
typedef struct atdb_avoid_lists {
    _Atomic(atdb_avoid_list *) latest;
} atdb_avoid_lists;

/* The list for one of the reply's answers, which lasts as long as `all` does. NULL if there is
 * nothing to avoid. */
atdb_status atdb_avoid_list_of(atdb_avoid_lists *all, const Atdb__LookupResponse *reply,
                               size_t index, atdb_kind kind, atdb_avoid_list **out,
                               atdb_error *err);
void atdb_avoid_lists_free(atdb_avoid_lists *all);

/* For a holder that may outlast the client. These three take NULL. */
void atdb_avoid_list_hold(atdb_avoid_list *list);
void atdb_avoid_list_release(atdb_avoid_list *list);
atdb_avoided atdb_avoid_list_picks(const atdb_avoid_list *list);

#endif
