#include "server/queue/seen_sizes.h"

#include <math.h>
#include <stdlib.h>

/* Layers differ by large factors between round sizes, or by halving. Neighbouring values that
 * differ otherwise are signs of a size that varies. Multiples of 64 are weak signs, since the
 * widths of different models lie close together too: 11,008, 12,288 and 14,336. */
enum { ROUND = 8, VERY_ROUND = 64 };
enum { FEW_VALUES = 4, SIGNS_AMONG_FEW = 2, MANY_VALUES = 8, SIGNS_AMONG_MANY = 4 };
#define CLOSE 1.3
#define NEAR_HALVING 0.15 /* in octaves */

/* A value stands out with one in six of the problems from two thirds of it to one and a half times
 * it. On a grid of two sizes that both vary, each has a smaller share. */
enum { OUTSTANDING_SHARE = 6 };

enum { WIDTHS_SHARE = 4 }; /* one problem in four */

/* Values that alternate lie within this factor, and the commonest has no more than that share. */
enum { ALTERNATING_RATIO = 4 };
#define ALTERNATING_SHARE 0.75

static int by_value(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

atdb_seen_sizes atdb_seen_sizes_of(int64_t *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return (atdb_seen_sizes){values, count};
}

static bool is_unlike_layers(int64_t smaller, int64_t larger)
{
    const double ratio = (double)larger / (double)smaller;
    return ratio < CLOSE ||
           ((smaller | larger) % ROUND && fabs(log2(ratio) - round(log2(ratio))) > NEAR_HALVING);
}

bool atdb_seen_sizes_vary(atdb_seen_sizes seen, bool is_of_data)
{
    size_t distinct = 1;
    size_t signs = 0;
    size_t strong_signs = 0;
    for (size_t i = 1; i < seen.count; i++) {
        const int64_t smaller = seen.values[i - 1];
        const int64_t larger = seen.values[i];
        distinct += smaller != larger;
        if (smaller != larger && is_unlike_layers(smaller, larger)) {
            signs++;
            strong_signs += (smaller | larger) % VERY_ROUND != 0;
        }
    }
    if (is_of_data)
        return signs >= SIGNS_AMONG_FEW;
    return (distinct >= FEW_VALUES && strong_signs >= SIGNS_AMONG_FEW) ||
           (distinct >= MANY_VALUES && signs >= SIGNS_AMONG_MANY);
}

static size_t count_up_to(atdb_seen_sizes seen, int64_t most)
{
    size_t low = 0;
    for (size_t high = seen.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (seen.values[middle] <= most)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t count_within(atdb_seen_sizes seen, int64_t least, int64_t most)
{
    return count_up_to(seen, most) - count_up_to(seen, least - 1);
}

bool atdb_seen_sizes_alternate(atdb_seen_sizes seen)
{
    const int64_t median = seen.values[seen.count / 2]; /* any value with over half is this one */
    return seen.values[seen.count - 1] <= ALTERNATING_RATIO * seen.values[0] &&
           (double)count_within(seen, median, median) <= ALTERNATING_SHARE * (double)seen.count;
}

bool atdb_seen_size_stands_out(atdb_seen_sizes seen, int64_t value)
{
    const size_t sharing = count_within(seen, value, value);
    return sharing >= FEW_VALUES &&
           sharing * OUTSTANDING_SHARE >= count_within(seen, value * 2 / 3, value * 3 / 2);
}

bool atdb_seen_sizes_have_widths(atdb_seen_sizes seen)
{
    size_t outstanding = 0;
    for (size_t i = 0; i < seen.count; i++)
        outstanding += atdb_seen_size_stands_out(seen, seen.values[i]);
    return outstanding * WIDTHS_SHARE >= seen.count;
}

int64_t atdb_seen_sizes_step(atdb_seen_sizes seen)
{
    int64_t bits = 0;
    for (size_t i = 0; i < seen.count; i++)
        bits |= seen.values[i];
    return bits & -bits;
}
