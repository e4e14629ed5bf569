#include "bench/lookups/corpus.h"

#include "formats/maps/map_file.h"
#include "problem/normalise.h"
#include "tests/support/check.h"
#include "tests/support/samples.h"

enum { MOST_MODELS = 4096, KEY_FIELD = 2, PROBLEM_FIELD = 2, PROBLEMS_FIELD = 5 };

static atdb_arena kept = {.budget_bytes = ATDB_RECORD_ARENA_BYTES};
static atdb_record models[MOST_MODELS]; /* their keys have an n of 1, and so all differ otherwise */
static size_t model_count;
static atdb_versions versions;

static atdb_key key_with_n(atdb_arena *arena, const Atdb__Record *model, int64_t n)
{
    atdb_error err;
    atdb_problem problem;
    atdb_key key;
    assert_ok(atdb_problem_decode(model->key->problem, &problem, &err));
    if (problem.kind == ATDB_KIND_GEMM) {
        atdb_gemm *gemm = &problem.gemm;
        gemm->n = n;
        gemm->ldb = gemm->stride_b = gemm->stride_c = gemm->stride_d = 0;
    } else {
        problem.conv.n = n;
    }
    assert_ok(atdb_problem_normalise(&problem, &err));
    assert_ok(atdb_key_make(arena, versions, &problem, &key, &err));
    return key;
}

static void add_model(atdb_record record)
{
    record.key = key_with_n(&kept, record.message, 1);
    for (size_t i = 0; i < model_count; i++)
        if (memcmp(&models[i].key.hash, &record.key.hash, sizeof record.key.hash) == 0)
            return;
    models[model_count++] = record;
}

void bench_corpus_load(const char *map_path)
{
    static atdb_record all[MOST_MODELS];
    atdb_error err;
    atdb_map_file map;
    size_t count = 0;
    FILE *file = fopen(map_path, "re");
    if (!file)
        test_fail("cannot open %s; run this from the folder that holds bench/", map_path);
    assert_ok(atdb_map_read_begin(&map, file, &err));
    while (count < MOST_MODELS && atdb_map_read(&map, &kept, &all[count], &err) == ATDB_OK)
        count += atdb_record_winner(all[count].message) != NULL;
    fclose(file);
    require(count > 0);
    versions = all[count - 1].key.versions; /* convolutions come last, and name both libraries */
    for (size_t i = 0; i < count; i++)
        if (strcmp(all[i].message->device, all[0].message->device) == 0)
            add_model(all[i]);
}

const char *bench_device(void)
{
    return models[0].message->device;
}

atdb_versions bench_versions(void)
{
    return versions;
}

/* Only the key is packed anew, since packing whole records would take most of a run's time. */
atdb_record bench_record(atdb_arena *arena, size_t index)
{
    static atdb_builder bytes;
    const atdb_record *model = &models[index % model_count];
    const atdb_bytes old_key = atdb_wire_find(model->bytes, KEY_FIELD).whole;
    const uint8_t *tail = old_key.data + old_key.size;
    const size_t head_size = (size_t)(old_key.data - model->bytes.data);
    atdb_record record = {
        .message = atdb_message_new(arena, &atdb__record__descriptor),
        .key = key_with_n(arena, model->message, (int64_t)(1 + index / model_count))};
    bytes.size = 0;
    atdb_put(&bytes, model->bytes.data, head_size);
    atdb_put(&bytes, record.key.bytes.data, record.key.bytes.size);
    atdb_enclose_field(&bytes, KEY_FIELD, head_size);
    atdb_put(&bytes, tail, model->bytes.size - head_size - old_key.size);
    require(record.message && !bytes.failed);
    *record.message = *model->message;
    record.message->key = record.key.message;
    record.bytes = atdb_built(&bytes);
    return record;
}

static atdb_bytes make_record(atdb_arena *arena, size_t index, const void *first)
{
    return bench_record(arena, *(const size_t *)first + index).bytes;
}

void bench_write_map(const char *path, size_t first, size_t count)
{
    test_write_map(fopen(path, "we"), count, make_record, &first);
}

static size_t *shuffled(size_t count)
{
    unsigned short seed[3] = {1, 2, 3};
    size_t *order = calloc(count, sizeof *order);
    require(order);
    for (size_t i = 0; i < count; i++) {
        size_t other = (size_t)nrand48(seed) % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

bench_questions bench_questions_new(size_t count)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    bench_questions q = {.count = count,
                         .starts = calloc(count + 1, sizeof *q.starts),
                         .hashes = calloc(count, sizeof *q.hashes),
                         .record_bytes = calloc(count, sizeof *q.record_bytes)};
    size_t *order = shuffled(count);
    require(q.starts && q.hashes && q.record_bytes);
    for (size_t i = 0; i < count; i++, atdb_arena_reset(&arena)) {
        const atdb_record record = bench_record(&arena, order[i]);
        const atdb_bytes problem = atdb_wire_find(record.key.bytes, PROBLEM_FIELD).value;
        atdb_put(&q.problems, problem.data, problem.size);
        atdb_enclose_field(&q.problems, PROBLEMS_FIELD, q.starts[i]);
        q.starts[i + 1] = q.problems.size;
        q.hashes[i] = atdb_hash_format(&record.key.hash);
        q.record_bytes[i] = (uint32_t)record.bytes.size;
    }
    require(!q.problems.failed);
    free(order);
    atdb_arena_free(&arena);
    return q;
}
