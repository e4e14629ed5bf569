/* What a daemon reads back from its fleet's server, into a new store in a temporary folder. There
 * is no connection: the input's first letter chooses the step, and its later lines are the replies.
 *
 *   [ and ]     an array              #N    a number            'TEXT   a string
 *   R, W, H, A  and JSON: a packed Record, FleetWish, FleetHost or FleetAbility
 *   D           the digest of the first R that has had none     N       the name of the next W
 */
#include "protobuf/json.h"
#include "server/fleet/internal.h"
#include "server/idle_tuning.h"
#include "tests/fuzz/target.h"

#include <fcntl.h>

static struct {
    atdb_arena arena;
    fuzz_lines lines;
    int next, digested;
} script;

/* Text that is not such a message stands for itself. `*out` is then NULL. */
static atdb_bytes packed(const char *line, ProtobufCMessage **out)
{
    static const char letters[] = "RWHA";
    static const ProtobufCMessageDescriptor *const types[] = {
        &atdb__record__descriptor, &atdb__shared_task__descriptor, &atdb__fleet_host__descriptor,
        &atdb__fleet_ability__descriptor};
    const char *letter = *line ? strchr(letters, *line++) : NULL;
    atdb_bytes bytes = {(const uint8_t *)line, strlen(line)};
    if (letter &&
        atdb_json_parse(&script.arena, types[letter - letters], bytes, out, NULL) == ATDB_OK)
        fuzz_require(atdb_message_pack(&script.arena, *out, &bytes, NULL) == ATDB_OK);
    else
        *out = NULL;
    return bytes;
}

static const char *find_line(char letter, int *at)
{
    while (*at < script.lines.count)
        if (*script.lines.each[(*at)++] == letter)
            return script.lines.each[*at - 1];
    return "";
}

static void set_string(redisReply *reply, const char *line)
{
    atdb_hash digest;
    atdb_hash_text name = {0};
    ProtobufCMessage *message = NULL;
    atdb_bytes bytes = packed(*line == 'D'   ? find_line('R', &script.digested)
                              : *line == 'N' ? find_line('W', &(int){script.next})
                                             : line,
                              &message);
    if (*line == 'D') {
        digest = atdb_hash_of(bytes);
        bytes = (atdb_bytes){digest.bytes, sizeof digest};
    } else if (*line == 'N' && message) {
        name = atdb_shared_task_name((Atdb__SharedTask *)message);
        bytes = (atdb_bytes){(const uint8_t *)name.text, strlen(name.text)};
    }
    reply->type = REDIS_REPLY_STRING;
    reply->len = bytes.size;
    reply->str = memcpy(calloc(bytes.size + 1, 1), bytes.data, bytes.size);
}

/* NULL at the end of an array, or of the script. */
static redisReply *next_reply(void) // NOLINT(misc-no-recursion): there are few lines
{
    const char *line = script.next < script.lines.count ? script.lines.each[script.next++] : "]";
    if (*line == ']')
        return NULL;
    redisReply *reply = calloc(1, sizeof *reply);
    if (*line == '[') {
        reply->type = REDIS_REPLY_ARRAY;
        for (redisReply *item; (item = next_reply()); reply->element[reply->elements++] = item)
            reply->element = reallocarray(reply->element, reply->elements + 1, sizeof(void *));
    } else if (*line == '#') {
        reply->type = REDIS_REPLY_INTEGER;
        reply->integer = strtoll(line + 1, NULL, 10);
    } else if (*line) {
        set_string(reply, line);
    } else {
        reply->type = REDIS_REPLY_NIL;
    }
    return reply;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
__typeof__(atdb_redis_call) __wrap_atdb_redis_call;
__typeof__(atdb_worker_probe) __wrap_atdb_worker_probe;
__typeof__(atdb_runners_cover) __wrap_atdb_runners_cover;
// NOLINTEND(bugprone-reserved-identifier)

atdb_status __wrap_atdb_redis_call(atdb_redis *redis, atdb_redis_command *words, redisReply **out,
                                   atdb_error *err)
{
    (void)redis;
    fuzz_require(words->count <= ATDB_MAX_WORDS);
    if (out && !(*out = next_reply()))
        return atdb_fail(err, ATDB_ERR_UNAVAILABLE, "there is no connection");
    return ATDB_OK;
}

atdb_status __wrap_atdb_worker_probe(const atdb_worker_config *config, atdb_arena *arena,
                                     Atdb__Hello **out, atdb_error *err)
{
    (void)config;
    (void)err;
    *out = fuzz_hello(arena);
    return ATDB_OK;
}

void __wrap_atdb_runners_cover(atdb_runners *runners)
{
    (void)runners;
}

/* With a task of our own in the queue, to be posted and leased. */
static void share_work(atdb_fleet *fleet, atdb_error *err)
{
    const atdb_key key = fuzz_gemm_key(&script.arena);
    const atdb_gate gate = atdb_leases_gate(fleet);
    Atdb__Job *job = NULL;
    Atdb__Order order = ATDB__ORDER__INIT;
    Atdb__SharedTask needs = ATDB__SHARED_TASK__INIT;
    needs.device = order.device = FUZZ_DEVICE;
    needs.key = (ProtobufCBinaryData){key.bytes.size, (uint8_t *)key.bytes.data};
    order.versions = key.message->versions;
    order.options = atdb_message_new(&script.arena, &atdb__tune_options__descriptor);
    order.keys = &needs.key;
    order.n_keys = 1;
    atdb_queue_share(fleet->daemon->queue, gate);
    fuzz_require(atdb_queue_submit(fleet->daemon->queue, &order, NULL, NULL, &script.arena, &job,
                                   err) == ATDB_OK);
    fleet->in.state = ATDB__FLEET_STATE__CURRENT;
    (void)atdb_work_step(&fleet->threads[ATDB_WORK], err);
    fleet->threads[ATDB_WORK].tried = true;
    (void)gate.enter(gate.context, 0, &needs, err);
}

static void take_step(atdb_fleet *fleet, int which)
{
    atdb_error err;
    Atdb__Fleet described = ATDB__FLEET__INIT;
    if (which == 'w') {
        share_work(fleet, &err);
    } else if (which == 'h') {
        if (atdb_fleet_describe(fleet, &script.arena, &described, &err) == ATDB_OK)
            json_decref(atdb_json_encode(&described.base));
        (void)atdb_fleet_can_tune(fleet, &(atdb_requirements){FUZZ_DEVICE, {0}, "", ""},
                                  &(atdb_versions){0});
    } else {
        while (atdb_inbound_step(&fleet->threads[ATDB_INBOUND], &err) == ATDB_OK &&
               atdb_outbound_step(&fleet->threads[ATDB_OUTBOUND], &err) == ATDB_OK) {
        }
    }
}

static void run_daemon(const char *folder, int step)
{
    atdb_error err;
    const atdb_options options = {.gpus = ATDB_ALL_GPUS,
                                  .tune_misses = true,
                                  .fleet = {.address.shown = "nowhere", .lease_ms = 3600000}};
    atdb_daemon daemon = {.options = &options};
    fuzz_require(atdb_store_open(folder, &daemon.store, &err) == ATDB_OK &&
                 atdb_fleet_open(&daemon, &daemon.fleet, &err) == ATDB_OK &&
                 atdb_inventory_new(&options, -1, &daemon.inventory, &err) == ATDB_OK &&
                 atdb_queue_open(daemon.store, &daemon.queue, &err) == ATDB_OK &&
                 atdb_idle_tuning_new(daemon.store, daemon.inventory, daemon.queue, daemon.fleet,
                                      &daemon.idle_tuning, &err) == ATDB_OK);
    atdb_queue_hold(daemon.queue, 0); /* as once no job has reported */
    atdb_inventory_probe(daemon.inventory);
    take_step(daemon.fleet, step);
    atdb_fleet_close(daemon.fleet);
    atdb_idle_tuning_free(daemon.idle_tuning);
    atdb_queue_close(daemon.queue);
    atdb_inventory_free(daemon.inventory);
    atdb_store_close(daemon.store);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char folder[] = "/dev/shm/atdb-fuzz-XXXXXX"; /* where no commit waits for a disk */
    fuzz_require(mkdtemp(folder));
    script.arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    script.lines = fuzz_split(data, size);
    script.next = script.digested = 1;
    run_daemon(folder, size ? *data : 0);
    fuzz_lines_free(&script.lines);
    atdb_arena_free(&script.arena);
    const int fd = open(folder, O_PATH);
    fuzz_require(!unlinkat(fd, "data.mdb", 0) && !unlinkat(fd, "lock.mdb", 0) && !close(fd) &&
                 !rmdir(folder));
    return 0;
}
