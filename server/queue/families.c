#include "server/queue/families.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "problem/normalise.h"
#include "problem/range.h"
#include "protobuf/message.h"
#include "record/convert.h"
#include "record/miss.h"
#include "record/plan_block.h"
#include "server/queue/seen_sizes.h"

enum {
    GAP = 4,        /* volumes further apart than this belong to different ranges */
    HOT_FACTOR = 8, /* times the family's median count */
    HOT_SHARE = 8,  /* and one in so many of all its calls */
    LEAST_STEP = 8, /* a smaller common factor may be chance */
    MOST_STEP = 64
};

typedef struct member {
    Atdb__MissedProblem *miss;
    atdb_problem problem;
    atdb_sizes sizes;
    bool folded;
    /* The largest family that it could join, among those that vary on as many axes. */
    uint32_t best_axes;
    size_t best_count;
    /* For the axes that are being tried. */
    atdb_hash family;
    uint64_t volume;
    bool is_layer; /* its size on one of them is a layer's width */
} member;

typedef struct folding {
    atdb_arena *arena;
    member *members;
    size_t member_count;
    uint32_t axes;    /* those that are being tried */
    uint32_t offered; /* bit n: the axes n have a cluster */
    member **order;   /* these two have room for every member */
    int64_t *values;
    Atdb__MissedProblem **ranges;
    size_t range_count;
} folding;

/* Equal for problems that differ only on those axes, with the strides that follow from them. */
static atdb_hash family_of(const member *m, uint32_t axes)
{
    static const atdb_sizes placeholders = {{1000003, 1000033, 1000037, 1000039}};
    struct {
        atdb_problem problem;
        atdb_hash device;
        atdb_versions versions;
    } family;
    atdb_sizes sizes = m->sizes;
    for (; axes; axes &= axes - 1)
        sizes.of[__builtin_ctz(axes)] = placeholders.of[__builtin_ctz(axes)];
    memset(&family, 0, sizeof family);
    family.problem = m->problem;
    family.device = atdb_hash_of(atdb_bytes_of(m->miss->device));
    family.versions = atdb_versions_decode(m->miss->versions);
    atdb_range_traits_of(&m->problem)->resize(&family.problem, &sizes);
    return atdb_hash_of((atdb_bytes){(const uint8_t *)&family, sizeof family});
}

static int by_family_and_volume(const void *left, const void *right)
{
    const member *a = *(member *const *)left;
    const member *b = *(member *const *)right;
    const int order = memcmp(&a->family, &b->family, sizeof a->family);
    return order ? order : (a->volume > b->volume) - (a->volume < b->volume);
}

/* What was seen on one axis. */
typedef struct extent {
    int64_t least, most;
    int64_t step;
} extent;

/* Lasts until the next use of `f->values`. */
static atdb_seen_sizes seen_on(const folding *f, member *const *members, size_t count, int axis)
{
    for (size_t i = 0; i < count; i++)
        f->values[i] = members[i]->sizes.of[axis];
    return atdb_seen_sizes_of(f->values, count);
}

/* To three significant bits, so that a few more misses seldom make another range. */
static int64_t round_off(double size, int64_t step, bool up)
{
    const double unit = fmax((double)step, exp2(floor(log2(size)) - 2));
    const double rounded = unit * (up ? ceil(size / unit) : floor(size / unit));
    return (int64_t)fmax((double)step, fmin(rounded, (double)ATDB_MAX_SIZE));
}

enum { MARGIN_BELOW = 1, MARGIN_ABOVE = 2 };

/* A step is kept only where it spares tuning: it halves the searches on a contiguous axis, and
 * thins out the lengths to verify on a summed one. */
static bool make_range(const folding *f, const member *like, const extent extents[ATDB_AXES],
                       unsigned margins, atdb_problem *out)
{
    const atdb_range_traits *traits = atdb_range_traits_of(&like->problem);
    const atdb_sizes summed = traits->sum_factors(&like->problem);
    const uint32_t contiguous =
        traits->contiguous_axes ? traits->contiguous_axes(&like->problem) : 0;
    const int64_t least_step = traits->least_step ? traits->least_step(&like->problem) : 1;
    atdb_sizes first = like->sizes;
    atdb_span spans[ATDB_AXES] = {0};
    for (uint32_t axes = f->axes; axes; axes &= axes - 1) {
        const int axis = __builtin_ctz(axes);
        const extent *e = &extents[axis];
        const bool stepped = e->step >= LEAST_STEP && (summed.of[axis] || contiguous >> axis & 1);
        const int64_t step = stepped                ? (e->step < MOST_STEP ? e->step : MOST_STEP)
                             : e->step % least_step ? 1
                                                    : least_step;
        first.of[axis] = margins & MARGIN_BELOW
                             ? round_off((double)e->least / traits->margin, step, false)
                             : e->least;
        spans[axis] =
            (atdb_span){(int32_t)(margins & MARGIN_ABOVE
                                      ? round_off((double)e->most * traits->margin, step, true)
                                      : e->most),
                        (int32_t)step};
    }
    if (atdb_problem_resize(&like->problem, &first, out, NULL) != ATDB_OK)
        return false;
    memcpy(out->spans, spans, sizeof spans);
    return atdb_problem_normalise(out, NULL) == ATDB_OK;
}

/* A margin is given up if the problem cannot go there, as past a fixed leading dimension. */
static bool find_range(const folding *f, member *const *members, size_t count, atdb_problem *out)
{
    extent extents[ATDB_AXES] = {0};
    for (uint32_t axes = f->axes; axes; axes &= axes - 1) {
        const int axis = __builtin_ctz(axes);
        const atdb_seen_sizes seen = seen_on(f, members, count, axis);
        extents[axis] =
            (extent){seen.values[0], seen.values[count - 1], atdb_seen_sizes_step(seen)};
    }
    for (int margins = MARGIN_BELOW | MARGIN_ABOVE; margins >= 0; margins--) {
        bool holds = make_range(f, members[count - 1], extents, (unsigned)margins, out);
        for (size_t i = 0; holds && i < count; i++)
            holds = atdb_range_contains(out, &members[i]->problem);
        if (holds)
            return true;
    }
    return false;
}

static void add_to_range(Atdb__MissedProblem *range, const Atdb__MissedProblem *miss)
{
    range->sizes++;
    range->count += miss->count;
    range->cost = (uint64_t)fmin((double)range->cost + (double)miss->cost, 0x1p62);
    range->failure = *miss->failure ? range->failure : "";
    range->refusal = *miss->refusal ? range->refusal : "";
    if (miss->unix_ms > range->unix_ms) {
        range->unix_ms = miss->unix_ms;
        range->libs = miss->libs;
        range->gpus = miss->gpus;
    }
    atdb_miss_add_users(range, miss);
}

static atdb_status fold_cluster(folding *f, member *const *members, size_t count, atdb_error *err)
{
    atdb_problem problem;
    atdb_key key;
    if (!find_range(f, members, count, &problem))
        return ATDB_OK;
    const Atdb__MissedProblem *like = members[0]->miss;
    Atdb__MissedProblem *range = f->ranges[f->range_count++] =
        atdb_arena_copy(f->arena, like, sizeof *like);
    ATDB_TRY(atdb_key_make(f->arena, atdb_versions_decode(like->versions), &problem, &key, err));
    if (!range ||
        !(range->users = atdb_arena_alloc(f->arena, ATDB_MAX_MISS_USERS, sizeof *range->users)) ||
        !(range->hash = atdb_arena_strdup(f->arena, atdb_hash_format(&key.hash).text)))
        return atdb_fail_nomem(err);
    range->problem = key.message->problem;
    range->count = range->cost = range->n_users = 0;
    range->one_off = false;

    for (size_t i = 0; i < count; i++) {
        add_to_range(range, members[i]->miss);
        f->values[i] = (int64_t)members[i]->miss->count;
    }
    const uint64_t median = (uint64_t)atdb_seen_sizes_of(f->values, count).values[count / 2];
    const uint64_t hot_count = MAX(HOT_FACTOR * median, range->count / HOT_SHARE);
    for (size_t i = 0; i < count; i++) {
        members[i]->folded = true;
        if (members[i]->miss->count < hot_count && members[i]->miss->cost < ATDB_HOT_COST_NS)
            members[i]->miss = NULL;
    }
    return ATDB_OK;
}

static void offer_cluster(folding *f, member *const *members, size_t count)
{
    f->offered |= 1U << f->axes;
    for (size_t i = 0; i < count; i++)
        if (count > members[i]->best_count) {
            members[i]->best_count = count;
            members[i]->best_axes = f->axes;
        }
}

/* Whether the size always equals that on one of the other axes, as attention's lengths do. */
static bool follows_any(member *const *members, size_t count, int axis, uint32_t others)
{
    for (size_t i = 0; i < count; i++)
        for (int other = 0; other < ATDB_AXES; other++)
            if (members[i]->sizes.of[other] != members[i]->sizes.of[axis])
                others &= ~(1U << other);
    return others != 0;
}

/* Once one size is seen to vary, it takes less to show that the rest do. */
static bool varies_on_all_axes(const folding *f, member *const *members, size_t count)
{
    const atdb_range_traits *traits = atdb_range_traits_of(&members[0]->problem);
    const uint32_t of_data = traits->data_axes ? traits->data_axes(&members[0]->problem) : f->axes;
    uint32_t varying = 0;
    uint32_t alternating = 0;
    for (uint32_t axes = f->axes; axes; axes &= axes - 1) {
        const int axis = __builtin_ctz(axes);
        const atdb_seen_sizes seen = seen_on(f, members, count, axis);
        varying |= (uint32_t)atdb_seen_sizes_vary(seen, of_data >> axis & 1) << axis;
        alternating |= (uint32_t)atdb_seen_sizes_alternate(seen) << axis & of_data;
    }
    for (uint32_t rest = f->axes & ~varying & ~alternating; rest; rest &= rest - 1)
        if (!follows_any(members, count, __builtin_ctz(rest), varying))
            return false;
    return varying != 0;
}

/* Layers of several widths, each at many numbers of tokens, look like one family that varies on
 * both. Its range would be tuned at widths that no layer has. So they are left for a family each,
 * on fewer axes. Moves the others to the front, in their order, and counts them. */
static size_t leave_out_layers(const folding *f, member **family, size_t total)
{
    const uint32_t widths = f->axes & atdb_range_traits_of(&family[0]->problem)->width_axes;
    for (uint32_t axes = widths; axes; axes &= axes - 1) {
        const int axis = __builtin_ctz(axes);
        const atdb_seen_sizes seen = seen_on(f, family, total, axis);
        if (!atdb_seen_sizes_have_widths(seen))
            continue;
        for (size_t i = 0; i < total; i++)
            family[i]->is_layer |= atdb_seen_size_stands_out(seen, family[i]->sizes.of[axis]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < total; i++)
        if (!family[i]->is_layer)
            family[kept++] = family[i];
    return kept;
}

/* Clusters are first offered to their members, and then folded with those that chose them. */
typedef enum pass { OFFER, FOLD } pass;

/* A cluster is a part of a family with no gap in its volumes, and whose sizes vary. */
static atdb_status visit_clusters(folding *f, pass now, member **family, size_t total,
                                  atdb_error *err)
{
    const size_t count = now == OFFER ? leave_out_layers(f, family, total) : total;
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && family[end]->volume <= GAP * family[end - 1]->volume)
            end++;
        if (!varies_on_all_axes(f, family + first, end - first))
            continue;
        if (now == OFFER)
            offer_cluster(f, family + first, end - first);
        else
            ATDB_TRY(fold_cluster(f, family + first, end - first, err));
    }
    return ATDB_OK;
}

static atdb_status visit_families(folding *f, pass now, atdb_error *err)
{
    size_t count = 0;
    for (member *m = f->members; m < f->members + f->member_count; m++) {
        m->volume = atdb_sizes_volume(&m->sizes, f->axes);
        if (m->folded || !m->volume || (now == FOLD && m->best_axes != f->axes))
            continue;
        m->family = family_of(m, f->axes);
        m->is_layer = false;
        f->order[count++] = m;
    }
    qsort(f->order, count, sizeof(member *), by_family_and_volume);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count &&
               memcmp(&f->order[end]->family, &f->order[first]->family, sizeof(atdb_hash)) == 0)
            end++;
        ATDB_TRY(visit_clusters(f, now, f->order + first, end - first, err));
    }
    return ATDB_OK;
}

/* Folds the families that vary on that many axes. A member of two joins the larger. */
static atdb_status fold_on(folding *f, int axis_count, atdb_error *err)
{
    f->offered = 0;
    for (member *m = f->members; m < f->members + f->member_count; m++)
        m->best_count = m->best_axes = 0;
    for (f->axes = 1; f->axes < 1U << ATDB_AXES; f->axes++)
        if (__builtin_popcount(f->axes) == axis_count)
            ATDB_TRY(visit_families(f, OFFER, err));
    for (f->axes = 1; f->axes < 1U << ATDB_AXES; f->axes++)
        if (f->offered >> f->axes & 1)
            ATDB_TRY(visit_families(f, FOLD, err));
    return ATDB_OK;
}

atdb_status atdb_misses_fold_families(atdb_arena *arena, Atdb__MissList *list, atdb_error *err)
{
    const size_t total = list->n_misses;
    member *members = atdb_arena_alloc(arena, total + 1, sizeof *members);
    folding f = {arena,
                 members,
                 total,
                 .order = atdb_arena_alloc(arena, total + 1, sizeof(member *)),
                 .values = atdb_arena_alloc(arena, total + 1, sizeof *f.values),
                 .ranges = atdb_arena_alloc(arena, 2 * total + 1, sizeof(Atdb__MissedProblem *))};
    if (!members || !f.order || !f.values || !f.ranges)
        return atdb_fail_nomem(err);
    for (size_t i = 0; i < total; i++) {
        members[i].miss = list->misses[i];
        if (atdb_is_plan_block(list->misses[i]->problem))
            continue; /* with no sizes, it joins no family */
        ATDB_TRY(atdb_problem_decode(list->misses[i]->problem, &members[i].problem, err));
        members[i].sizes = atdb_problem_sizes(&members[i].problem);
    }

    /* The most axes first, or a family that varies on two would be cut into slivers along one. */
    for (int axis_count = ATDB_AXES; axis_count > 0; axis_count--)
        ATDB_TRY(fold_on(&f, axis_count, err));

    list->misses = f.ranges;
    list->n_misses = f.range_count;
    for (size_t i = 0; i < total; i++)
        if (members[i].miss)
            list->misses[list->n_misses++] = members[i].miss;
    return ATDB_OK;
}
