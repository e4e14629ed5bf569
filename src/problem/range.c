#include "problem/range.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

atdb_sizes atdb_problem_sizes(const atdb_problem *problem)
{
    return atdb_range_traits_of(problem)->sizes(problem);
}

atdb_sizes atdb_range_last_sizes(const atdb_problem *range)
{
    atdb_sizes sizes = atdb_problem_sizes(range);
    for (unsigned axis = 0; axis < ATDB_AXES; axis++)
        if (range->spans[axis].last)
            sizes.of[axis] = range->spans[axis].last;
    return sizes;
}

atdb_status atdb_problem_resize(const atdb_problem *like, const atdb_sizes *sizes,
                                atdb_problem *out, atdb_error *err)
{
    memmove(out, like, sizeof *out);
    memset(out->spans, 0, sizeof out->spans);
    atdb_range_traits_of(out)->resize(out, sizes);
    return atdb_problem_kinds[out->kind]->normalise(out, err);
}

static atdb_status normalise_span(atdb_span *span, int64_t first, const char *name, atdb_error *err)
{
    if (!first)
        return atdb_fail(err, ATDB_ERR_INVALID, "the problem has no size %s to vary", name);
    if (span->last < first)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "%s runs from %" PRId64 " to %" PRId32
                         "; the smaller size must come first",
                         name, first, span->last);
    if (span->step < 0)
        return atdb_fail(err, ATDB_ERR_INVALID, "the step of %s must be at least 1", name);
    span->step = span->step ? span->step : 1;
    span->last -= (int32_t)((span->last - first) % span->step);
    if (span->last == first)
        *span = (atdb_span){0};
    return ATDB_OK;
}

atdb_status atdb_range_normalise(atdb_problem *range, atdb_error *err)
{
    const atdb_sizes first = atdb_problem_sizes(range);
    for (unsigned axis = 0; axis < ATDB_AXES; axis++) {
        if (range->spans[axis].last)
            ATDB_TRY(normalise_span(&range->spans[axis], first.of[axis],
                                    atdb_range_traits_of(range)->axis_names[axis], err));
        else
            range->spans[axis].step = 0;
    }

    atdb_problem largest;
    const atdb_sizes last = atdb_range_last_sizes(range);
    const atdb_status status = atdb_problem_resize(range, &last, &largest, err);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "at the end of the range");
    return status;
}

static bool has_sizes(const atdb_problem *range, const atdb_sizes *sizes)
{
    const atdb_sizes first = atdb_problem_sizes(range);
    for (unsigned axis = 0; axis < ATDB_AXES; axis++) {
        const atdb_span span = range->spans[axis];
        const int64_t past = sizes->of[axis] - first.of[axis];
        if (past && (past < 0 || sizes->of[axis] > span.last || past % span.step))
            return false;
    }
    return true;
}

static bool contains(const atdb_problem *range, const atdb_problem *problem,
                     const atdb_sizes *sizes)
{
    atdb_problem member;
    return range->kind == problem->kind && has_sizes(range, sizes) &&
           atdb_problem_resize(range, sizes, &member, NULL) == ATDB_OK &&
           atdb_problem_compare(&member, problem) == 0;
}

bool atdb_range_contains(const atdb_problem *range, const atdb_problem *problem)
{
    const atdb_sizes sizes = atdb_problem_sizes(problem);
    return contains(range, problem, &sizes);
}

static uint64_t sizes_along(const atdb_problem *range, const atdb_sizes *first, int axis)
{
    return (uint64_t)((range->spans[axis].last - first->of[axis]) / range->spans[axis].step + 1);
}

uint64_t atdb_range_size_count(const atdb_problem *range)
{
    const atdb_sizes first = atdb_problem_sizes(range);
    uint64_t count = 1;
    for (uint32_t axes = atdb_range_axes(range); axes; axes &= axes - 1)
        if (__builtin_mul_overflow(count, sizes_along(range, &first, __builtin_ctz(axes)), &count))
            return UINT64_MAX;
    return count;
}

atdb_status atdb_range_member(const atdb_problem *range, uint64_t nth, atdb_problem *out,
                              atdb_error *err)
{
    atdb_sizes sizes = atdb_problem_sizes(range);
    for (uint32_t axes = atdb_range_axes(range); axes; axes &= axes - 1) {
        const int axis = __builtin_ctz(axes);
        const uint64_t count = sizes_along(range, &sizes, axis);
        sizes.of[axis] += (int64_t)(nth % count) * range->spans[axis].step;
        nth /= count;
    }
    return atdb_problem_resize(range, &sizes, out, err);
}

/* No two ranges tie. `rival` may be NULL. */
static bool is_narrower(const atdb_problem *range, const atdb_problem *rival)
{
    if (!rival)
        return true;
    const uint64_t ours = atdb_range_size_count(range);
    const uint64_t theirs = atdb_range_size_count(rival);
    return ours != theirs ? ours < theirs : atdb_problem_compare(range, rival) < 0;
}

const atdb_problem *atdb_range_find(const atdb_problem *ranges, size_t count, size_t wrong_count,
                                    const atdb_problem *problem, const atdb_problem *previous)
{
    const atdb_sizes sizes = atdb_problem_sizes(problem);
    const atdb_problem *best = NULL;
    const bool past_wrong = previous && previous >= ranges + wrong_count;
    for (size_t i = past_wrong ? wrong_count : 0; i < count && !(best && i == wrong_count); i++) {
        const bool is_later =
            !previous || (i >= wrong_count && !past_wrong) || is_narrower(previous, &ranges[i]);
        if (is_later && contains(&ranges[i], problem, &sizes) && is_narrower(&ranges[i], best))
            best = &ranges[i];
    }
    return best;
}

uint64_t atdb_sizes_volume(const atdb_sizes *sizes, uint32_t axes)
{
    uint64_t volume = 1;
    for (; axes; axes &= axes - 1)
        volume *= (uint64_t)sizes->of[__builtin_ctz(axes)];
    return volume;
}

uint32_t atdb_range_summed_axes(const atdb_problem *range)
{
    const atdb_sizes factors = atdb_range_traits_of(range)->sum_factors(range);
    uint32_t axes = 0;
    for (unsigned axis = 0; axis < ATDB_AXES; axis++)
        axes |= (uint32_t)(factors.of[axis] != 0) << axis;
    return axes & atdb_range_axes(range);
}

uint64_t atdb_range_sum_length(const atdb_problem *range, const atdb_problem *member)
{
    const uint32_t axes = atdb_range_summed_axes(range);
    const atdb_sizes factors = atdb_range_traits_of(member)->sum_factors(member);
    return axes ? atdb_sizes_volume(&factors, axes) : 0;
}

uint32_t atdb_range_contiguous_axes(const atdb_problem *range)
{
    const atdb_range_traits *traits = atdb_range_traits_of(range);
    return traits->contiguous_axes ? traits->contiguous_axes(range) & atdb_range_axes(range) : 0;
}

int64_t atdb_range_vector(const atdb_problem *range)
{
    return 16 / (int64_t)atdb_dtype_bytes(atdb_problem_work(range).dtype);
}

bool atdb_range_is_misaligned_at(const atdb_problem *range, const atdb_sizes *sizes)
{
    for (uint32_t axes = atdb_range_contiguous_axes(range); axes; axes &= axes - 1)
        if (sizes->of[__builtin_ctz(axes)] % atdb_range_vector(range))
            return true;
    return false;
}

unsigned atdb_range_bands(const atdb_problem *range)
{
    const uint32_t axes = atdb_range_axes(range);
    const atdb_sizes first = atdb_problem_sizes(range);
    const atdb_sizes last = atdb_range_last_sizes(range);
    const double piece_ratio = atdb_range_traits_of(range)->piece_ratio;
    double left = (double)atdb_sizes_volume(&last, axes) / (double)atdb_sizes_volume(&first, axes);
    unsigned bands = 1;
    /* The logarithm, rounded to the nearest; the preloaded library has no libm. */
    for (; left * left > piece_ratio * piece_ratio * piece_ratio && bands < ATDB_MAX_BANDS; bands++)
        left /= piece_ratio;
    return bands;
}

unsigned atdb_range_searches(const atdb_problem *range)
{
    bool is_mixed = false;
    for (uint32_t axes = atdb_range_contiguous_axes(range); axes; axes &= axes - 1)
        is_mixed |= range->spans[__builtin_ctz(axes)].step % atdb_range_vector(range) != 0;
    return atdb_range_bands(range) * (1 + is_mixed);
}

atdb_size_text atdb_size_as_listed(const atdb_problem *problem, unsigned axis)
{
    const atdb_span span = problem->spans[axis];
    atdb_size_text size;
    snprintf(size.text, sizeof size.text, "%" PRId64, atdb_problem_sizes(problem).of[axis]);
    if (span.last)
        atdb_append(size.text, sizeof size.text, ":%" PRId32, span.last);
    if (span.step > 1)
        atdb_append(size.text, sizeof size.text, ":%" PRId32, span.step);
    return size;
}

atdb_size_text atdb_size_as_described(const atdb_problem *problem, unsigned axis)
{
    const atdb_size_text listed = atdb_size_as_listed(problem, axis);
    atdb_size_text size;
    snprintf(size.text, sizeof size.text, problem->spans[axis].last ? "[%s]" : "%s", listed.text);
    return size;
}
