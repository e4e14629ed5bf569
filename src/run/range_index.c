/* Which sizes a range answers for. The helper fetches that once for each launch, device and library
 * set, so that a job's processes can tell by themselves. The bans come with it. If the daemon or
 * the shared folder did not answer, they ask again later. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "record/convert.h"
#include "run/run.h"
#include "run/shared/sharing.h"

typedef struct atdb_range_indexes indexes;

enum { MOST_TIMEOUTS = 3 }; /* of one run, before it stops asking for an index that is overdue */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* one fetch at a time */
static unsigned timeouts;

static atdb_status fetch(atdb_run *run, atdb_arena *arena, const indexes *of, bool all_results,
                         Atdb__RangeIndex **out)
{
    atdb_path route;
    const char *device = atdb_http_escape(arena, of->device.text);
    if (!device)
        return ATDB_ERR_NOMEM;
    ATDB_TRY(atdb_path_format(&route, NULL,
                              "/v1/devices/%s/ranges?cuda_major=%" PRIu32 "&cublaslt=%" PRIu32,
                              device, of->versions.cuda_major, of->versions.cublaslt));
    if (of->versions.cudnn)
        atdb_append(route.text, sizeof route.text, "&cudnn=%" PRIu32, of->versions.cudnn);
    if (all_results)
        atdb_append(route.text, sizeof route.text, "&all_results=true");
    const atdb_status status = atdb_daemon_client_call(
        &run->daemon, arena,
        (atdb_http_request){.path = route.text, .reply_type = &atdb__range_index__descriptor}, out);
    timeouts += status == ATDB_ERR_TIMEOUT;
    return status;
}

/* Leaves out what is from a later release. */
static uint32_t decode_all(Atdb__Problem *const *from, size_t count, bool ranges, atdb_problem *to)
{
    uint32_t decoded = 0;
    for (size_t i = 0; i < count && decoded < ATDB_MAX_INDEXED; i++)
        decoded += atdb_problem_decode(from[i], &to[decoded], NULL) == ATDB_OK &&
                   (atdb_range_axes(&to[decoded]) != 0) == ranges;
    return decoded;
}

/* Those that show a wrong default, or else the others. */
static uint32_t decode_ranges(const Atdb__RangeIndex *from, bool wrong, atdb_problem *to)
{
    const size_t split = from->wrong_count < from->n_ranges ? from->wrong_count : from->n_ranges;
    if (wrong || !split)
        return decode_all(from->ranges, wrong ? split : from->n_ranges, true, to);
    return decode_all(from->ranges + split, from->n_ranges - split, true, to);
}

static void add_bans(const Atdb__RangeIndex *from, atdb_ipc_ranges *to)
{
    for (size_t i = 0; i < from->n_bans; i++)
        atdb_ipc_bans_of(to)[to->ban_count++] = atdb_banned_config_decode(from->bans[i]);
}

/* Of the daemon's index and the map's together. */
static atdb_bytes lay_out(const Atdb__RangeIndex *first, const Atdb__RangeIndex *second,
                          atdb_index_gap lacks)
{
    const size_t count = first->n_ranges + second->n_ranges;
    const size_t bans = first->n_bans + second->n_bans;
    atdb_ipc_ranges *ranges = calloc(
        1, sizeof *ranges + (count + first->n_exact + second->n_exact) * sizeof(atdb_problem) +
               bans * sizeof(atdb_banned_config));
    if (!ranges)
        return (atdb_bytes){0};
    ranges->lacks = (uint8_t)lacks;
    ranges->exact_is_partial = first->exact_is_partial || second->exact_is_partial;
    atdb_problem *end = ranges->items;
    end += decode_ranges(first, true, end);
    end += decode_ranges(second, true, end);
    ranges->wrong_count = (uint32_t)(end - ranges->items);
    end += decode_ranges(first, false, end);
    end += decode_ranges(second, false, end);
    ranges->range_count = (uint32_t)(end - ranges->items);
    atdb_problem *exact = end;
    end += decode_all(first->exact, first->n_exact, false, end);
    end += decode_all(second->exact, second->n_exact, false, end);
    ranges->exact_count = (uint32_t)(end - exact);
    qsort(exact, ranges->exact_count, sizeof *exact, atdb_problem_compare);
    add_bans(first, ranges);
    add_bans(second, ranges);
    return (atdb_bytes){
        (const uint8_t *)ranges,
        (size_t)((char *)(atdb_ipc_bans_of(ranges) + ranges->ban_count) - (char *)ranges)};
}

static bool map_has_ranges(const atdb_run *run, const indexes *of)
{
    const atdb_resolver resolver = atdb_frozen_resolver(&run->map, of->device.text);
    return atdb_resolver_ranges(&resolver, of->versions, &(const atdb_problem *){NULL},
                                &(size_t){0}) > 0;
}

static bool is_full_enough(atdb_index_gap lacks, const atdb_ipc_request *request)
{
    return request->index != ATDB_INDEX_OVERDUE || lacks < request->index_lacks;
}

/* Each source's results must also win over the other's ranges, which it does not know of. */
static atdb_bytes gather(atdb_run *run, atdb_arena *arena, indexes *of,
                         const atdb_ipc_request *request)
{
    static const Atdb__RangeIndex none = ATDB__RANGE_INDEX__INIT;
    Atdb__RangeIndex *in_daemon = NULL;
    const bool has_daemon =
        !run->options.map_path &&
        fetch(run, arena, of, of->all_results || map_has_ranges(run, of), &in_daemon) == ATDB_OK;
    if (!has_daemon && !run->options.map_path)
        of->lacks = ATDB_LACKS_DAEMON;
    if (!is_full_enough(of->lacks, request))
        return (atdb_bytes){0};
    atdb_range_indexer in_map = {.arena = arena,
                                 .versions = of->versions,
                                 .all_results =
                                     of->all_results || (has_daemon && in_daemon->n_ranges)};
    const bool has_map =
        atdb_frozen_index_ranges(&run->map, of->device.text, &in_map, NULL) == ATDB_OK;
    if (of->all_results && (of->lacks || !has_map))
        return (atdb_bytes){0};
    return lay_out(has_daemon ? in_daemon : &none, has_map ? in_map.index : &none, of->lacks);
}

/* The launch's earliest of that sort. */
static indexes *find(const atdb_run *run, uint64_t launch_ms, const atdb_ipc_request *request,
                     atdb_index_sort sort)
{
    indexes *held = NULL;
    for (indexes *each = run->range_indexes; each && each->fetched_ms >= launch_ms;
         each = each->next)
        if (each->all_results == (sort == ATDB_INDEX_ALL_RESULTS) &&
            is_full_enough(each->lacks, request) &&
            strcmp(each->device.text, request->device.text) == 0 &&
            memcmp(&each->versions, &request->versions, sizeof each->versions) == 0)
            held = each;
    return held;
}

static indexes *add(atdb_run *run, atdb_arena *arena, uint64_t launch_ms,
                    const atdb_ipc_request *request)
{
    const atdb_index_gap lacks =
        atdb_sharing_is_unread(run, launch_ms) ? ATDB_LACKS_FOLDER : ATDB_LACKS_NOTHING;
    if (!is_full_enough(lacks, request) ||
        (request->index == ATDB_INDEX_OVERDUE && timeouts >= MOST_TIMEOUTS))
        return NULL;
    indexes *made = malloc(sizeof *made);
    if (!made)
        return NULL;
    *made = (indexes){.next = run->range_indexes,
                      .device = request->device,
                      .versions = request->versions,
                      .fetched_ms = atdb_boot_ms(),
                      .all_results = request->index == ATDB_INDEX_ALL_RESULTS,
                      .lacks = lacks};
    made->ranges = gather(run, arena, made, request);
    if (!is_full_enough(made->lacks, request)) {
        free(made);
        return NULL;
    }
    run->range_indexes = made;
    return made;
}

atdb_bytes atdb_run_range_index(atdb_run *run, atdb_arena *arena, uint64_t launch_ms,
                                const atdb_ipc_request *request)
{
    pthread_mutex_lock(&mutex);
    const indexes *held = find(run, launch_ms, request, request->index);
    if (!held)
        held = add(run, arena, launch_ms, request);
    pthread_mutex_unlock(&mutex);
    return held ? held->ranges : (atdb_bytes){0};
}

bool atdb_run_index_lacks(const atdb_run *run, uint64_t launch_ms, const atdb_ipc_request *request)
{
    const indexes *held = find(run, launch_ms, request, ATDB_INDEX_ALL_RESULTS);
    return held && held->ranges.size &&
           !atdb_ipc_may_have_result((const void *)held->ranges.data, &request->problem);
}
