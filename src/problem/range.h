/* Ranges: problems that differ only in sizes that vary, such as tokens, batch or image sides. A
 * range is an atdb_problem with spans, whose other fields are those of its first member. */
#ifndef ATDB_PROBLEM_RANGE_H
#define ATDB_PROBLEM_RANGE_H

#include "problem/problem.h"

/* The axes that vary; 0 unless it is a range. */
static inline uint32_t atdb_range_axes(const atdb_problem *problem)
{
    uint32_t axes = 0;
    for (unsigned axis = 0; axis < ATDB_AXES; axis++)
        axes |= (uint32_t)(problem->spans[axis].last != 0) << axis;
    return axes;
}

/* The kind of record that holds its result. */
static inline atdb_kind atdb_problem_record_kind(const atdb_problem *problem)
{
    return atdb_range_axes(problem) ? ATDB_KIND_RANGE : (atdb_kind)problem->kind;
}

static inline const atdb_range_traits *atdb_range_traits_of(const atdb_problem *problem)
{
    return &atdb_problem_kinds[problem->kind]->ranges;
}

/* The part of atdb_problem_normalise() that is about spans. Each then ends on a step, and one of a
 * single size is dropped. All the other functions take normalised problems. */
atdb_status atdb_range_normalise(atdb_problem *range, atdb_error *err);

/* Of a range's first member, and of its last. */
atdb_sizes atdb_problem_sizes(const atdb_problem *problem);
atdb_sizes atdb_range_last_sizes(const atdb_problem *range);

/* The single problem that is like `like` but for its sizes. Fails if there is none. */
atdb_status atdb_problem_resize(const atdb_problem *like, const atdb_sizes *sizes,
                                atdb_problem *out, atdb_error *err);

bool atdb_range_contains(const atdb_problem *range, const atdb_problem *problem);

/* How many sizes it has, and the nth of them. The first axis varies fastest. */
uint64_t atdb_range_size_count(const atdb_problem *range);
atdb_status atdb_range_member(const atdb_problem *range, uint64_t nth, atdb_problem *out,
                              atdb_error *err);

/* Of those that have the problem, the first in order of precedence, or the next after `previous`;
 * else NULL. The first `wrong_count` ranges have found the library's pick wrong, and go before the
 * rest so that no tuning hides that. Otherwise the one of fewer sizes does, since it was tuned
 * closer. */
const atdb_problem *atdb_range_find(const atdb_problem *ranges, size_t count, size_t wrong_count,
                                    const atdb_problem *problem, const atdb_problem *previous);

/* The product of the sizes on those axes. */
uint64_t atdb_sizes_volume(const atdb_sizes *sizes, uint32_t axes);

/* The axes that vary and lengthen the sum. */
uint32_t atdb_range_summed_axes(const atdb_problem *range);

/* The length of a member's sum, counting only the factors that vary; 0 if none does. */
uint64_t atdb_range_sum_length(const atdb_problem *range, const atdb_problem *member);

/* The axes that vary and decide an operand's alignment, and the elements that make 16 bytes. */
uint32_t atdb_range_contiguous_axes(const atdb_problem *range);
int64_t atdb_range_vector(const atdb_problem *range);

/* Whether one of those axes leaves an operand's columns off 16 bytes. */
bool atdb_range_is_misaligned_at(const atdb_problem *range, const atdb_sizes *sizes);

/* How many bands of volume the tuner cuts it into. */
#define ATDB_MAX_BANDS 12
unsigned atdb_range_bands(const atdb_problem *range);

/* About how many searches that makes: a band with misaligned sizes is searched twice. */
unsigned atdb_range_searches(const atdb_problem *range);

/* "768", "1:8192" or "8:8192:8", as lists write a size. */
typedef struct atdb_size_text {
    char text[48];
} atdb_size_text;

atdb_size_text atdb_size_as_listed(const atdb_problem *problem, unsigned axis);

/* The same, with a span in brackets. */
atdb_size_text atdb_size_as_described(const atdb_problem *problem, unsigned axis);

#endif
