#include "tests/support/samples.h"

#include "formats/maps/map_file.h"
#include "problem/normalise.h"
#include "tests/support/check.h"

atdb_problem test_gemm(int64_t m, int64_t n, int64_t k)
{
    atdb_error err;
    atdb_problem problem = {ATDB_KIND_GEMM, .gemm = {.m = m, .n = n, .k = k, .a_type = ATDB_BF16}};
    assert_ok(atdb_problem_normalise(&problem, &err));
    return problem;
}

atdb_problem test_conv(int64_t n)
{
    atdb_error err;
    atdb_problem problem;
    memset(&problem, 0, sizeof problem);
    problem.kind = ATDB_KIND_CONV;
    problem.conv = (atdb_conv){
        .n = n, .c = 8, .k = 8, .input = {16, 16}, .filter = {3, 3}, .dtype = ATDB_BF16};
    assert_ok(atdb_problem_normalise(&problem, &err));
    return problem;
}

static Atdb__Candidate *candidate(atdb_arena *arena, const test_sample *sample, bool library_pick)
{
    uint32_t variant = library_pick ? 0 : sample->variant;
    atdb_candidate plain = {.time_ns = sample->time_ns * (library_pick ? 2 : 1),
                            .workspace_bytes = library_pick ? 0 : 1 << 20,
                            .library_pick = library_pick};
    if (sample->problem.kind == ATDB_KIND_GEMM)
        plain.recipe = atdb_recipe_of_lt(&(atdb_lt_config){.algorithm = 1, .tile = variant});
    else
        plain.recipe = (atdb_recipe){ATDB_RECIPE_ENGINE, .engine.index = (int32_t)variant};
    return atdb_candidate_encode(arena, &plain);
}

static Atdb__Result *result_of(atdb_arena *arena, const test_sample *sample)
{
    Atdb__Result *result = atdb_message_new(arena, &atdb__result__descriptor);
    Atdb__Candidate **list = atdb_arena_alloc(arena, 2, sizeof(Atdb__Candidate *));
    require(result && list);
    if (!sample->unsupported) {
        list[0] = candidate(arena, sample, false);
        list[1] = result->default_pick = candidate(arena, sample, true);
        result->candidates = list;
        result->n_candidates = 2;
    }
    return result;
}

static Atdb__Origin *origin_of(atdb_arena *arena, const test_sample *sample)
{
    Atdb__Origin *origin = atdb_message_new(arena, &atdb__origin__descriptor);
    char *host = atdb_arena_alloc(arena, sample->padding + 1, 1);
    require(origin && host);
    origin->unix_ms = sample->unix_ms ? sample->unix_ms : 1700000000000;
    origin->host = memset(host, 'h', sample->padding);
    origin->details = atdb_details_encode(arena, &(atdb_device){.memory_bytes = 85017493504});
    return origin;
}

atdb_record test_record(atdb_arena *arena, test_sample sample)
{
    atdb_error err;
    atdb_key key;
    atdb_record record;
    if (sample.message) { /* sealing would leave it with a key in this arena */
        Atdb__Record *copy = atdb_message_new(arena, &atdb__record__descriptor);
        require(copy);
        *copy = *sample.message;
        assert_ok(atdb_record_seal(arena, copy, &record, &err));
        return record;
    }
    if (!sample.problem.kind)
        sample.problem = test_gemm(64, 64, 64);
    sample.time_ns = sample.time_ns ? sample.time_ns : 1000;
    sample.variant = sample.variant ? sample.variant : 1;
    assert_ok(atdb_key_make(arena, sample.versions.cublaslt ? sample.versions : TEST_VERSIONS,
                            &sample.problem, &key, &err));
    Atdb__Record *message = atdb_message_new(arena, &atdb__record__descriptor);
    require(message);
    message->device = atdb_arena_strdup(arena, sample.device ? sample.device : TEST_DEVICE);
    message->key = key.message;
    message->generation = sample.generation;
    message->origin = origin_of(arena, &sample);
    message->body_case = sample.deleted ? ATDB__RECORD__BODY_TOMBSTONE : ATDB__RECORD__BODY_RESULT;
    if (sample.deleted)
        message->tombstone = atdb_message_new(arena, &atdb__tombstone__descriptor);
    else
        message->result = result_of(arena, &sample);
    require(!arena->exhausted);
    assert_ok(atdb_record_seal(arena, message, &record, &err));
    return record;
}

void test_write_map(FILE *file, size_t count, test_record_maker *make, const void *context)
{
    atdb_error err;
    atdb_map_file map;
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    require(file);
    assert_ok(atdb_map_write_begin(&map, file, &err));
    for (size_t i = 0; i < count; i++, atdb_arena_reset(&arena))
        assert_ok(atdb_map_write(&map, make(&arena, i, context), &err));
    assert_ok(atdb_map_write_end(&map, &err));
    require(fclose(file) == 0);
    atdb_arena_free(&arena);
}

static atdb_bytes make_sample(atdb_arena *arena, size_t index, const void *samples)
{
    return test_record(arena, ((const test_sample *)samples)[index]).bytes;
}

atdb_bytes test_map(const test_sample *samples, size_t count)
{
    char *data = NULL;
    size_t size = 0;
    test_write_map(open_memstream(&data, &size), count, make_sample, samples);
    return (atdb_bytes){(uint8_t *)data, size};
}

atdb_bytes test_map_of_gemms(int64_t first, size_t count)
{
    test_sample *samples = calloc(count + 1, sizeof *samples);
    require(samples);
    for (size_t i = 0; i < count; i++)
        samples[i].problem = test_gemm(first + (int64_t)i, 64, 64);
    atdb_bytes map = test_map(samples, count);
    free(samples);
    return map;
}
