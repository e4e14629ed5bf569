/* The fleet's list of hosts. Each reports at every heartbeat, and drops out after one lease period
 * of silence. All times are the server's, so the hosts' clocks need not agree. */
#include "server/fleet/internal.h"

#include "base/clock.h"
#include "record/plan_block.h"
#include "server/idle_tuning.h"
#include "store/record_counts.h"

#include <stdlib.h>
#include <string.h>

#define MAX_ABILITIES 256

#define NOW_LUA                                                                                    \
    "local time = redis.call('TIME')\n"                                                            \
    "local now = time[1] * 1000 + math.floor(time[2] / 1000)\n"

/* ARGV: milliseconds, id, report, and abilities. Gives the numbers of hosts and abilities. */
static const char report_script[] = NOW_LUA
    "for _, id in ipairs(redis.call('ZRANGEBYSCORE', 'atdb:alive', 0, now, 'LIMIT', 0, 100)) do\n"
    "  redis.call('ZREM', 'atdb:alive', id)\n"
    "  redis.call('HDEL', 'atdb:hosts', id)\n"
    "  redis.call('HDEL', 'atdb:heard', id)\n"
    "end\n"
    "redis.call('ZREMRANGEBYSCORE', 'atdb:abilities', 0, now)\n"
    "redis.call('ZADD', 'atdb:alive', now + ARGV[1], ARGV[2])\n"
    "redis.call('HSET', 'atdb:hosts', ARGV[2], ARGV[3])\n"
    "redis.call('HSET', 'atdb:heard', ARGV[2], now)\n"
    "for i = 4, #ARGV do redis.call('ZADD', 'atdb:abilities', now + ARGV[1], ARGV[i]) end\n"
    "return {redis.call('ZCARD', 'atdb:alive'), redis.call('ZCARD', 'atdb:abilities')}";

static const char leave_script[] = "redis.call('ZREM', 'atdb:alive', ARGV[1])\n"
                                   "redis.call('HDEL', 'atdb:hosts', ARGV[1])\n"
                                   "redis.call('HDEL', 'atdb:heard', ARGV[1])";

static const char list_script[] =
    NOW_LUA "local hosts = {}\n"
            "for i, id in ipairs(redis.call('ZRANGEBYSCORE', 'atdb:alive', now, '+inf')) do\n"
            "  local heard = tonumber(redis.call('HGET', 'atdb:heard', id)) or now\n"
            "  hosts[i] = {now - heard, redis.call('HGET', 'atdb:hosts', id)}\n"
            "end\n"
            "return hosts";

static const char abilities_script[] =
    NOW_LUA "return redis.call('ZRANGEBYSCORE', 'atdb:abilities', now, '+inf')";

static atdb_status list_abilities(const atdb_inventory *inventory, atdb_arena *arena,
                                  Atdb__FleetHost *host, atdb_error *err)
{
    if (!(host->abilities = atdb_arena_alloc(arena, MAX_ABILITIES, sizeof(Atdb__FleetAbility *))))
        return atdb_fail_nomem(err);
    for (const atdb_library_set *set = atdb_inventory_sets(inventory); set; set = set->next) {
        for (size_t i = 0; i < set->gpu_count && host->n_abilities < MAX_ABILITIES; i++) {
            if (!atdb_gpu_is_first_of_its_kind(set, set->gpus[i]))
                continue;
            Atdb__FleetAbility *ability = atdb_message_new(arena, &atdb__fleet_ability__descriptor);
            if (!ability || !(ability->versions = atdb_versions_encode(arena, &set->versions)))
                return atdb_fail_nomem(err);
            ability->device = set->gpus[i]->device;
            ability->gpus = (uint32_t)__builtin_popcountll(atdb_set_gpus(set, ability->device));
            host->abilities[host->n_abilities++] = ability;
        }
    }
    return ATDB_OK;
}

/* Needs the lease mutex. */
static atdb_status list_work(const atdb_fleet *fleet, atdb_arena *arena, Atdb__FleetHost *host,
                             atdb_error *err)
{
    if (!(host->work = atdb_arena_alloc(arena, ATDB_MAX_GPUS, sizeof(Atdb__FleetWork *))))
        return atdb_fail_nomem(err);
    for (uint32_t gpu = 0; gpu < ATDB_MAX_GPUS; gpu++) {
        const atdb_lease *lease = &fleet->leases[gpu];
        if (!lease->held)
            continue;
        Atdb__FleetWork *work = atdb_message_new(arena, &atdb__fleet_work__descriptor);
        if (!work || !(work->problem = atdb_arena_strdup(arena, lease->problem)))
            return atdb_fail_nomem(err);
        work->gpu = gpu;
        work->running_ms = atdb_monotonic_ms() - lease->since_ms;
        host->work[host->n_work++] = work;
    }
    return ATDB_OK;
}

static atdb_status describe_self(atdb_fleet *fleet, atdb_arena *arena, Atdb__FleetHost *host,
                                 atdb_error *err)
{
    atdb_daemon *daemon = fleet->daemon;
    atdb_gauges gauges = {0};
    atdb_fleet_gauge(fleet, &gauges);
    atdb__fleet_host__init(host);
    host->id = fleet->id;
    host->name = fleet->name;
    host->version = ATDB_VERSION;
    host->state = (Atdb__FleetState)fleet->in.state;
    host->lag_ms = gauges.fleet.lag_ms;
    host->behind = gauges.fleet.behind;
    host->unsent = gauges.fleet.unsent;
    host->unreadable = fleet->in.unreadable;
    host->queued = atdb_queue_load(daemon->queue).queued;
    host->shares_plans = daemon->options->fleet.plans;
    ATDB_TRY(list_abilities(daemon->inventory, arena, host, err));

    pthread_mutex_lock(&fleet->lease_mutex);
    atdb_status status = list_work(fleet, arena, host, err);
    pthread_mutex_unlock(&fleet->lease_mutex);
    ATDB_TRY(status);

    atdb_txn txn;
    ATDB_TRY(atdb_store_read_begin(daemon->store, &txn, err));
    status = atdb_store_count(&txn, &host->records, err);
    atdb_store_read_end(&txn);
    return status;
}

static atdb_status add_message(atdb_redis_command *words, atdb_arena *arena,
                               const ProtobufCMessage *message, atdb_error *err)
{
    atdb_bytes packed;
    ATDB_TRY(atdb_message_pack(arena, message, &packed, err));
    atdb_redis_command_add(words, packed.data, packed.size);
    return ATDB_OK;
}

/* With --tune-misses off a host takes no shared tasks, so it advertises no GPUs. */
atdb_status atdb_hosts_report(atdb_fleet_thread *worker, atdb_error *err)
{
    atdb_fleet *fleet = worker->fleet;
    Atdb__FleetHost host;
    atdb_redis_command words;
    redisReply *reply = NULL;
    ATDB_TRY(describe_self(fleet, &worker->arena, &host, err));
    atdb_redis_command_begin_script(&words, report_script);
    atdb_redis_command_add_number(&words, fleet->lease_ms);
    atdb_redis_command_add_text(&words, fleet->id);
    ATDB_TRY(add_message(&words, &worker->arena, &host.base, err));
    const atdb_options *options = fleet->daemon->options;
    for (size_t i = 0; options->tune_misses && !options->only_job_gpus && i < host.n_abilities;
         i++) {
        host.abilities[i]->gpus = 0;
        ATDB_TRY(add_message(&words, &worker->arena, &host.abilities[i]->base, err));
    }
    ATDB_TRY(atdb_redis_call(&worker->redis, &words, &reply, err));
    fleet->hosts = atdb_resp_number(atdb_resp_at(reply, 0));
    const uint64_t abilities = atdb_resp_number(atdb_resp_at(reply, 1));
    freeReplyObject(reply);
    if (abilities != fleet->abilities) /* some host may now tune a miss that none could */
        atdb_idle_tuning_note_misses(fleet->daemon->idle_tuning);
    fleet->abilities = abilities;
    return ATDB_OK;
}

void atdb_hosts_leave(atdb_fleet_thread *worker)
{
    atdb_redis_command words;
    atdb_redis_command_begin_script(&words, leave_script);
    atdb_redis_command_add_text(&words, worker->fleet->id);
    (void)atdb_redis_call(&worker->redis, &words, NULL, NULL);
}

/* NULL if the server is out of reach. */
static redisReply *ask(atdb_fleet *fleet, const char *script, atdb_error *err)
{
    atdb_redis_command words;
    redisReply *reply = NULL;
    atdb_redis_command_begin_script(&words, script);
    (void)atdb_redis_call(&fleet->threads[ATDB_WORK].redis, &words, &reply, err);
    return reply;
}

static int compare_hosts(const void *left, const void *right)
{
    const Atdb__FleetHost *a = *(Atdb__FleetHost *const *)left;
    const Atdb__FleetHost *b = *(Atdb__FleetHost *const *)right;
    int order = strverscmp(a->name, b->name);
    return order ? order : strcmp(a->id, b->id);
}

/* A report that cannot be read is left out. */
static atdb_status list_hosts(atdb_fleet *fleet, const redisReply *reports, atdb_arena *arena,
                              Atdb__Fleet *out, atdb_error *err)
{
    out->hosts = atdb_arena_alloc(arena, atdb_resp_count(reports) + 1, sizeof(Atdb__FleetHost *));
    if (!out->hosts || !(out->hosts[0] = atdb_message_new(arena, &atdb__fleet_host__descriptor)))
        return atdb_fail_nomem(err);
    ATDB_TRY(describe_self(fleet, arena, out->hosts[out->n_hosts++], err));
    out->hosts[0]->answering = true;
    for (size_t i = 0; i < atdb_resp_count(reports); i++) {
        const redisReply *report = atdb_resp_at(reports, i);
        Atdb__FleetHost *host = NULL;
        if (atdb_message_unpack(arena, &atdb__fleet_host__descriptor,
                                atdb_resp_bytes(atdb_resp_at(report, 1)), &host, NULL) != ATDB_OK ||
            !*host->id || strcmp(host->id, fleet->id) == 0)
            continue;
        host->silent_ms = atdb_resp_number(atdb_resp_at(report, 0));
        host->answering = false;
        out->hosts[out->n_hosts++] = host;
    }
    qsort((void *)(out->hosts + 1), out->n_hosts - 1, sizeof(Atdb__FleetHost *), compare_hosts);
    return ATDB_OK;
}

atdb_status atdb_fleet_describe(atdb_fleet *fleet, atdb_arena *arena, Atdb__Fleet *out,
                                atdb_error *err)
{
    if (!fleet)
        return ATDB_OK;
    atdb_error failure = {.status = ATDB_OK};
    redisReply *reports = ask(fleet, list_script, &failure);
    atdb_status status = list_hosts(fleet, reports, arena, out, err);
    freeReplyObject(reports);
    ATDB_TRY(status);
    const atdb_error known = atdb_fleet_trouble(fleet);
    out->server = fleet->address.shown;
    out->trouble = atdb_arena_strdup(arena, *known.message ? known.message : failure.message);
    return out->trouble ? ATDB_OK : atdb_fail_nomem(err);
}

static bool is_newer(atdb_versions a, atdb_versions b)
{
    return a.cublaslt != b.cublaslt ? a.cublaslt > b.cublaslt : a.cudnn > b.cudnn;
}

bool atdb_fleet_can_tune(atdb_fleet *fleet, const atdb_requirements *needs, atdb_versions *out)
{
    if (!fleet || !*needs->device || *needs->libs)
        return false;
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    redisReply *abilities = ask(fleet, abilities_script, NULL);
    bool found = false;
    for (size_t i = 0; i < atdb_resp_count(abilities); i++) {
        Atdb__FleetAbility *ability = NULL;
        if (atdb_message_unpack(&arena, &atdb__fleet_ability__descriptor,
                                atdb_resp_bytes(atdb_resp_at(abilities, i)), &ability,
                                NULL) != ATDB_OK)
            continue;
        const atdb_versions versions = atdb_versions_decode(ability->versions);
        if (strcmp(ability->device, needs->device) == 0 &&
            atdb_requirements_accept(needs, &versions) && (!found || is_newer(versions, *out))) {
            *out = versions;
            found = true;
        }
    }
    freeReplyObject(abilities);
    atdb_arena_free(&arena);
    return found;
}

bool atdb_fleet_can_tune_miss(atdb_fleet *fleet, const Atdb__MissedProblem *miss)
{
    const atdb_requirements needs = {miss->device, atdb_versions_decode(miss->versions), "", ""};
    return !atdb_is_plan_block(miss->problem) &&
           atdb_fleet_can_tune(fleet, &needs, &(atdb_versions){0});
}
