/* The shared folder's files that could not be used, and how users are told of them. */
#ifndef ATDB_RUN_SHARED_PASSED_OVER_H
#define ATDB_RUN_SHARED_PASSED_OVER_H

#include "run/shared/folder.h"

/* Begins zeroed. It keeps one example of each. */
typedef struct atdb_passed_over {
    bool has_untrusted;
    atdb_shared_file untrusted;
    atdb_shared_name damaged; /* or unreadable; empty if none is */
} atdb_passed_over;

/* Notes a listed file that was not read, as untrusted or else as damaged. */
void atdb_passed_over_note(atdb_passed_over *all, const atdb_shared_file *file);

/* Adds the examples that `all` lacks. */
void atdb_passed_over_merge(atdb_passed_over *all, const atdb_passed_over *more);

/* Each fails, with a sentence for users, if there is such a file. */
atdb_status atdb_passed_over_check_trust(const atdb_passed_over *all, const char *folder,
                                         atdb_error *err);
atdb_status atdb_passed_over_check_damage(const atdb_passed_over *all, const char *folder,
                                          atdb_error *err);

#endif
