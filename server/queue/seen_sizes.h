/* Telling a size that varies, such as the tokens of a batch, from the widths of a model's layers,
 * by the values that were seen on one axis. There is a value for each problem, so they repeat. */
#ifndef ATDB_SERVER_QUEUE_SEEN_SIZES_H
#define ATDB_SERVER_QUEUE_SEEN_SIZES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct atdb_seen_sizes {
    const int64_t *values; /* ascending */
    size_t count;          /* at least 1 */
} atdb_seen_sizes;

/* Sorts the values in place, and borrows them. */
atdb_seen_sizes atdb_seen_sizes_of(int64_t *values, size_t count);

/* An axis that is the data's, and no layer's width, takes less evidence. */
bool atdb_seen_sizes_vary(atdb_seen_sizes seen, bool is_of_data);

/* Whether there are a few near each other, none of which has nearly all the problems, as with
 * batches of one to three. That does not show by itself that the size varies. */
bool atdb_seen_sizes_alternate(atdb_seen_sizes seen);

/* Whether several problems share that value, and are a large part of all that lie near it. */
bool atdb_seen_size_stands_out(atdb_seen_sizes seen, int64_t value);

/* Whether so many problems have such a value that it is no chance, as at the thin end of a sample.
 */
bool atdb_seen_sizes_have_widths(atdb_seen_sizes seen);

/* The largest power of two that divides them all. */
int64_t atdb_seen_sizes_step(atdb_seen_sizes seen);

#endif
