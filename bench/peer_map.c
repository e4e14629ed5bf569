/* peer_map [LIBS] <LIST: picks for each GEMM as PyTorch's TunableOp does, by timing the first 8 of
 * the heuristic's list. Prints the picks as records for `atdb import`, so that a job can be timed
 * on them. They are not verified, and are for benchmarks only. */
#include "bench/support/contest.h"
#include "formats/lists/list.h"
#include "gpu/device.h"
#include "protobuf/json.h"
#include "record/convert.h"
#include "record/record.h"
#include "tuner/workload.h"

enum { SHORTLIST = 8, ROUNDS = 3 };
#define SLICE_NS 2e6

/* PyTorch's for classic cuBLAS and for cuBLASLt. A job takes the first pick that fits its own. */
static const size_t workspaces[] = {(size_t)32 << 20, (size_t)1 << 20};

static atdb_status pick(atdb_gpu_context *gpu, const atdb_problem *problem, atdb_arena *arena,
                        Atdb__Result *result, atdb_error *err)
{
    contest match = {.workload = {.backend = &contest_backend, .back_to_back = true},
                     .problem = problem,
                     .rounds = ROUNDS,
                     .slice_ns = SLICE_NS};
    atdb_status status = atdb_problem_buffers_open(&match.workload.buffers, gpu, problem, err);
    for (size_t i = 0; status == ATDB_OK && i < ATDB_COUNT(workspaces); i++) {
        atdb_candidate best;
        status = contest_gemm_shortlist(&match, workspaces[i], SHORTLIST, &best, err);
        if (status == ATDB_OK)
            result->candidates[result->n_candidates++] = atdb_candidate_encode(arena, &best);
    }
    atdb_buffers_close(&match.workload.buffers);
    return arena->exhausted ? atdb_fail_nomem(err) : status;
}

static atdb_status print_record(atdb_gpu_context *gpu, const atdb_problem *problem,
                                atdb_arena *arena, atdb_error *err)
{
    atdb_versions versions;
    atdb_key key;
    atdb_identifier device = atdb_device_identify(&gpu->device);
    Atdb__Candidate *candidates[ATDB_COUNT(workspaces)];
    Atdb__Result result = ATDB__RESULT__INIT;
    Atdb__Record record = ATDB__RECORD__INIT;
    result.candidates = candidates;
    ATDB_TRY(atdb_gpu_versions(ATDB_KIND_GEMM, &versions, err));
    ATDB_TRY(atdb_key_make(arena, versions, problem, &key, err));
    ATDB_TRY(pick(gpu, problem, arena, &result, err));
    record.device = device.text;
    record.key = key.message;
    record.body_case = ATDB__RECORD__BODY_RESULT;
    record.result = &result;

    json_t *line = atdb_json_encode(&record.base);
    const bool printed = json_dumpf(line, stdout, JSON_COMPACT) == 0 && putchar('\n') != EOF;
    json_decref(line);
    return printed ? ATDB_OK : atdb_fail(err, ATDB_ERR_IO, "a record could not be written");
}

static atdb_status run(atdb_list *list, atdb_arena *arena, atdb_error *err)
{
    static atdb_gpu_context gpu;
    ATDB_TRY(atdb_list_read(list, stdin, err));
    ATDB_TRY(atdb_gpu_context_open(&gpu, 0, err));
    for (const atdb_list_item *item = list->items; item < list->items + list->count; item++) {
        if (atdb_problem_record_kind(&item->problem) != ATDB_KIND_GEMM)
            return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "the list must hold only single GEMMs");
        ATDB_TRY(print_record(&gpu, &item->problem, arena, err));
        atdb_arena_reset(arena);
    }
    return ATDB_OK;
}

int main(int argc, char **argv)
{
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fputs("usage: peer_map [LIBS] <LIST\n", stderr);
        return 2;
    }
    atdb_error err = {0};
    atdb_list list = {0};
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_status status = atdb_libraries_choose(argv[1], &err);
    if (status == ATDB_OK)
        status = run(&list, &arena, &err);
    if (status != ATDB_OK)
        fprintf(stderr, "peer_map: %s\n", err.message);
    atdb_arena_free(&arena);
    atdb_list_free(&list);
    return status == ATDB_OK ? 0 : 1;
}
