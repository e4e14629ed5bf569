#include "tests/support/tuning.h"

#include "problem/problem.h"
#include "record/ranges.h"
#include "record/record.h"
#include "record/wrong_defaults.h"
#include "tests/support/check.h"
#include "tuner/range/range.h"
#include "tuner/verify/verify.h"

const char test_varied_products[] =
    "transa,transb,m,n,k,dtype,out_dtype,compute,lda,ldb,ldc,ldd,batch,stride_a,beta,epilogue,"
    "out_of_place,device_scalars,align_a,align_c\n"
    "N,N,32,24,64,bf16,,,,,,,,,,,,,,\n"
    "T,N,40,16,72,fp16,,,,,,,,,,bias,,,,\n"
    "N,T,24,32,40,fp32,,,32,40,48,,,,1,,,,,\n"
    "T,T,17,19,23,fp64,,,,,,,,,1,,,,,\n"
    "N,N,32,16,48,tf32,,,,,,,3,,,,,,,\n"
    "T,N,16,24,32,bf16,,,,,,,4,0,1,,,,,\n"
    "N,T,24,16,256,bf16,fp32,,,,,,,,1,,,,,\n"
    "N,N,24,16,32,fp16,,fp16,,,,,,,,,,,,\n"
    "N,N,24,16,32,fp32,,,,,32,40,,,1,bias,1,,,\n"
    "T,N,32,8,32,bf16,,,,,,,,,,,,1,,\n"
    "N,N,33,7,31,bf16,,,,,,,,,,,,,2,4\n"
    "N,N,32,16,32,fp16,,,,,,,,,,,,,8,16\n"
    "T,N,48,1,96,fp32,,,,,,,,,,,,,,\n"
    "N,N,1,1,1,bf16,,,,,,,,,,,,,,\n";

const char test_varied_convolutions[] =
    "direction,n,c,d,h,w,k,t,r,s,pad,stride,dilation,groups,layout,dtype,align_x\n"
    "fwd,2,8,,6,6,8,,3,3,1,1,1,1,nhwc,bf16,\n"
    "dgrad,2,8,,7,7,8,,3,3,1,2,1,1,nhwc,fp16,\n"
    "wgrad,2,8,,6,5,8,,3,2,1,1,1,1,nhwc,bf16,\n"
    "fwd,2,4,,9,8,6,,3,3,2,1,2,2,nchw,fp32,\n"
    "dgrad,2,4,,9,8,6,,3,3,2,2,2,2,nchw,tf32,\n"
    "wgrad,3,4,,9,8,6,,3,3,0,2,1,2,nchw,fp64,\n"
    "dgrad,2,8,,6,6,8,,1,1,0,2,1,1,nhwc,bf16,\n"
    "fwd,2,8,,6,6,8,,3,3,1,1,1,8,nhwc,fp16,\n"
    "fwd,2,4,,,19,4,,,5,2,2,1,1,nchw,fp32,4\n"
    "wgrad,2,4,,,19,4,,,3,1,1,1,1,nhwc,bf16,\n"
    "fwd,1,4,4,5,4,4,3,3,3,1,1,1,1,nchw,fp32,\n"
    "dgrad,1,8,4,4,4,8,2,2,2,0,2,1,1,nhwc,bf16,\n"
    "wgrad,2,4,3,4,5,4,1,3,3,1,1,1,1,nhwc,fp16,\n";

atdb_gpu_context *test_gpu(void)
{
    static atdb_gpu_context gpu;
    atdb_error err = {0};
    if (!gpu.stream)
        assert_ok(atdb_gpu_context_open(&gpu, 0, &err));
    return &gpu;
}

atdb_list test_parse_list(const char *text)
{
    atdb_error err = {0};
    atdb_list list = {0};
    assert_ok(atdb_list_parse(&list, (atdb_bytes){(const uint8_t *)text, strlen(text)}, &err));
    return list;
}

static atdb_status carry_on(void *context, const atdb_recipe *recipe, uint32_t deadline_ms,
                            atdb_error *err)
{
    (void)context, (void)recipe, (void)deadline_ms, (void)err;
    return ATDB_OK;
}

const atdb_watcher test_unwatched = {carry_on, NULL};

Atdb__Result *test_tune(const atdb_problem *problem, uint32_t budget_ms, atdb_arena *arena)
{
    atdb_error err = {0};
    atdb_tuning_output output = {0};
    Atdb__TuneOptions options = ATDB__TUNE_OPTIONS__INIT;
    Atdb__Task task = ATDB__TASK__INIT;
    options.budget_ms = budget_ms;
    task.options = &options;
    assert_ok(atdb_tune(test_gpu(), problem, &task, test_unwatched, arena, &output, &err));
    return output.result;
}

static void verify_member(const atdb_problem *member, const atdb_candidate *served)
{
    atdb_error err = {0};
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_trials trials = {.watcher = test_unwatched, .arena = &arena};
    atdb_trial *trial = NULL;
    assert_ok(atdb_trials_open(&trials, test_gpu(), member, &(Atdb__Task)ATDB__TASK__INIT, &err));
    assert_ok(atdb_trials_prepare(&trials, &served->recipe, &trial, &err));
    require(trial->prepared);
    assert_ok(atdb_workload_reserve(&trials.workload, trial, &err));
    assert_ok(atdb_trials_verify(&trials, trial, ATDB_PATTERNS, &err));
    if (trial->rejected)
        test_fail("%s: %s", atdb_phrase_problem(member).text, trials.rejected[0]->detail);
    atdb_trials_close(&trials);
    atdb_arena_free(&arena);
}

static bool next_sizes(const atdb_problem *range, atdb_sizes *sizes)
{
    for (unsigned axis = 0; axis < ATDB_AXES; axis++) {
        if (range->spans[axis].last &&
            (sizes->of[axis] += range->spans[axis].step) <= range->spans[axis].last)
            return true;
        sizes->of[axis] = atdb_problem_sizes(range).of[axis];
    }
    return false;
}

static size_t verify_range(const atdb_problem *range, uint32_t budget_ms)
{
    atdb_error err = {0};
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    Atdb__TuneOptions options = ATDB__TUNE_OPTIONS__INIT;
    Atdb__Task task = ATDB__TASK__INIT;
    Atdb__RangeResult *result = NULL;
    atdb_bytes bytes;
    options.budget_ms = budget_ms;
    task.options = &options;
    assert_ok(atdb_tune_range(test_gpu(), range, &task, test_unwatched, &arena, &result, &err));
    assert_ok(atdb_piece_table_of(&arena, result, &bytes, &err));

    const atdb_piece_table *table = (const void *)bytes.data;
    atdb_sizes sizes = atdb_problem_sizes(range);
    size_t served = 0;
    size_t split = 0;
    size_t all = 0;
    for (bool more = true; more; more = next_sizes(range, &sizes), all++) {
        atdb_problem member;
        atdb_candidate candidates[ATDB_MAX_PIECE_CANDIDATES];
        assert_ok(atdb_problem_resize(range, &sizes, &member, &err));
        const atdb_piece *piece = atdb_piece_find(table, range, &member);
        require(piece);
        if (!atdb_piece_candidates(table, piece, range, &member, candidates))
            continue;
        verify_member(&member, candidates);
        served++;
        split += atdb_recipe_may_split_sum(&candidates->recipe);
    }
    print_message("%s: %zu of %zu sizes have a stored answer, of which %zu may split the sum\n",
                  atdb_phrase_problem(range).text, served, all, split);
    atdb_arena_free(&arena);
    return served;
}

size_t test_verify_every_size(const char *ranges, uint32_t budget_ms)
{
    atdb_list list = test_parse_list(ranges);
    size_t served = 0;
    for (size_t i = 0; i < list.count; i++)
        served += verify_range(&list.items[i].problem, budget_ms);
    atdb_list_free(&list);
    return served;
}

static size_t print_rejections(const char *problem, const Atdb__Result *result)
{
    size_t count = 0;
    for (size_t i = 0; i < result->n_rejected; i++) {
        char words[ATDB_DESCRIPTION_BYTES];
        atdb_recipe recipe = atdb_recipe_decode(result->rejected[i]->recipe);
        if (result->rejected[i]->reason == ATDB__REJECTION__REASON__LAUNCH_FAILED)
            continue;
        atdb_recipe_describe(&recipe, words, sizeof words);
        if (count++ < 3)
            print_message("%s: %s: %s\n", problem, words, result->rejected[i]->detail);
    }
    return count;
}

size_t test_tune_all(const char *text, uint32_t budget_ms)
{
    atdb_list list = test_parse_list(text);
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    size_t rejected = 0;
    size_t unserved = 0;
    for (size_t i = 0; i < list.count; i++) {
        char problem[ATDB_DESCRIPTION_BYTES];
        atdb_problem_describe(&list.items[i].problem, problem, sizeof problem);
        Atdb__Record record = ATDB__RECORD__INIT;
        record.body_case = ATDB__RECORD__BODY_RESULT;
        record.result = test_tune(&list.items[i].problem, budget_ms, &arena);
        rejected += print_rejections(problem, record.result);
        const Atdb__Candidate *pick = record.result->default_pick;
        if (!pick || !pick->time_ns || record.result->n_wrong_defaults ||
            !atdb_record_winner(&record)) {
            print_message("%s: the library's pick did not pass\n", problem);
            if (record.result->n_wrong_defaults)
                print_message("  %s\n", atdb_phrase_wrong_default(&record).text);
            else if (record.result->n_rejected)
                print_message("  %s\n", record.result->rejected[0]->detail);
            unserved++;
        }
        atdb_arena_reset(&arena);
    }
    atdb_arena_free(&arena);
    atdb_list_free(&list);
    assert_int_equal(unserved, 0);
    return rejected;
}

typedef enum spoil {
    NONE,
    ZERO_LAST,
    POISON_MIDDLE,
    WRITE_PAST,
    WRITE_INPUT,
    NO_RUN,
    SPOILS
} spoil;

static struct {
    const atdb_backend *backend;
    const atdb_buffers *buffers;
    spoil how;
} spoiler;

static atdb_status launch_spoiled(void *self, const atdb_trial *trial,
                                  const atdb_launch_buffers *run, atdb_error *err)
{
    const atdb_buffer_shape *shape = &spoiler.buffers->layout.shapes[ATDB_OUTPUT];
    size_t bytes = atdb_dtype_bytes(shape->dtype);
    char *output = run->operands[ATDB_OUTPUT];
    char *const targets[SPOILS] = {[ZERO_LAST] = output + (shape->span - 1) * bytes,
                                   [POISON_MIDDLE] = output + shape->region.rows / 2 * bytes,
                                   [WRITE_PAST] = output + shape->span * bytes,
                                   [WRITE_INPUT] = run->operands[ATDB_SECOND]};
    if (spoiler.how != NO_RUN)
        ATDB_TRY(spoiler.backend->launch(self, trial, run, err));
    if (!targets[spoiler.how])
        return ATDB_OK;
    return ATDB_CUDA(err,
                     cudaMemsetAsync(targets[spoiler.how], spoiler.how == POISON_MIDDLE ? 0xff : 0,
                                     bytes, spoiler.buffers->gpu->stream));
}

static void reject_each_spoil(atdb_workload *workload, atdb_trial *trial)
{
    static const Atdb__Rejection__Reason expected[SPOILS] = {
        [ZERO_LAST] = ATDB__REJECTION__REASON__WRONG_RESULT,
        [POISON_MIDDLE] = ATDB__REJECTION__REASON__OUTPUT_UNWRITTEN,
        [WRITE_PAST] = ATDB__REJECTION__REASON__OUT_OF_BOUNDS,
        [WRITE_INPUT] = ATDB__REJECTION__REASON__OUT_OF_BOUNDS,
        [NO_RUN] = ATDB__REJECTION__REASON__OUTPUT_UNWRITTEN};
    atdb_error err = {0};
    atdb_verifier *verifier = NULL;
    atdb_backend spoiled = *workload->backend;
    spoiled.launch = launch_spoiled;
    spoiler.backend = workload->backend;
    spoiler.buffers = &workload->buffers;
    workload->backend = &spoiled;
    assert_ok(atdb_verifier_open(workload, &verifier, &err));
    for (spoiler.how = NONE; spoiler.how < SPOILS; spoiler.how++) {
        atdb_verdict verdict;
        trial->patterns_passed = 0;
        assert_ok(atdb_verify(verifier, trial, ATDB_PATTERNS, &verdict, &err));
        if (verdict.reason != expected[spoiler.how])
            test_fail("spoil %d gave reason %d: %s", spoiler.how, verdict.reason, verdict.detail);
    }
    atdb_verifier_close(verifier);
    workload->backend = spoiler.backend;
}

void test_spoiled_outputs_are_rejected(const char *text)
{
    atdb_list list = test_parse_list(text);
    for (size_t i = 0; i < list.count; i++) {
        atdb_error err = {0};
        atdb_workload workload;
        atdb_trial trial = {0};
        assert_ok(atdb_workload_open(&workload, test_gpu(), &list.items[i].problem, &err));
        assert_ok(workload.backend->suggest(workload.self, &(atdb_limits){0}, 0,
                                            &trial.candidate.recipe, &err));
        assert_ok(workload.backend->prepare(workload.self, &trial, &err));
        assert_ok(atdb_workload_reserve(&workload, &trial, &err));
        reject_each_spoil(&workload, &trial);
        workload.backend->release(trial.prepared);
        atdb_workload_close(&workload);
    }
    atdb_list_free(&list);
}

static void verify_realigned(atdb_workload *workload, atdb_trial *trial)
{
    atdb_error err = {0};
    atdb_verifier *verifier = NULL;
    atdb_verdict verdict;
    assert_ok(workload->backend->prepare(workload->self, trial, &err));
    assert_ok(atdb_workload_reserve(workload, trial, &err));
    assert_ok(atdb_verifier_open(workload, &verifier, &err));
    assert_ok(atdb_verify(verifier, trial, ATDB_PATTERNS, &verdict, &err));
    assert_string_equal(verdict.detail, "");
    atdb_verifier_close(verifier);
    workload->backend->release(trial->prepared);
}

/* Gives how many paddings the backend lists. */
static size_t verify_listed_paddings(const atdb_problem *problem)
{
    atdb_error err = {0};
    atdb_workload workload;
    atdb_proposal proposal;
    atdb_padding last = {0};
    size_t count = 0;
    assert_ok(atdb_workload_open(&workload, test_gpu(), problem, &err));
    while (workload.backend->propose(workload.self, (atdb_history){.closing = true}, &proposal,
                                     &err) == ATDB_OK) {
        const atdb_padding *padding = &proposal.recipe.padding;
        if (proposal.recipe.kind != ATDB_RECIPE_PADDED ||
            (padding->m == last.m && padding->n == last.n))
            continue;
        last = *padding;
        verify_realigned(&workload, &(atdb_trial){.candidate.recipe = proposal.recipe});
        count++;
    }
    atdb_workload_close(&workload);
    return count;
}

void test_paddings_pass(void)
{
    static const size_t expected[] = {2, 1, 2, 2, 2, 2, 2, 2, 2, 1, 1, 0};
    atdb_list list = test_parse_list(
        "transa,transb,m,n,k,dtype,lda,ldc,batch,stride_b,beta,epilogue,out_of_place,align_a\n"
        "T,N,57,24,32,bf16,,,,,,,,\n"      /* ragged rows: whole, or split off */
        "N,N,24,16,57,bf16,,,,,,,,\n"      /* a ragged sum, which is never split */
        "N,T,24,57,32,fp16,,,,,,,,\n"      /* ragged columns */
        "N,T,24,61,32,bf16,,,,,1,bias,,\n" /* whose body overwrites C */
        "T,N,57,24,32,bf16,,,,,1,bias,,\n"
        "T,N,27,9,32,tf32,,,3,0,1,,1,\n"
        "N,N,59,24,32,bf16,64,64,2,,1,,,\n"  /* only the edge is copied */
        "T,N,57,24,29,bf16,,64,,,,,,\n"      /* the edge's sum is padded too */
        "N,T,57,33,32,bf16,64,,,,1,bias,,\n" /* and its other size */
        "N,N,32,16,32,bf16,,,,,,,,2\n"       /* only a pointer */
        "N,N,32,16,32,fp64,33,,2,,1,,,\n"    /* only a leading dimension */
        "T,N,32,17,32,bf16,,,,,,,,\n");      /* n is the length of no column */
    assert_int_equal(list.count, ATDB_COUNT(expected));
    for (size_t i = 0; i < list.count; i++)
        assert_int_equal(verify_listed_paddings(&list.items[i].problem), expected[i]);
    atdb_list_free(&list);
}

/* False if the backend lists none. */
static bool verify_listed_interleaving(const atdb_problem *problem)
{
    atdb_error err = {0};
    atdb_workload workload;
    atdb_proposal proposal;
    bool verified = false;
    assert_ok(atdb_workload_open(&workload, test_gpu(), problem, &err));
    while (!verified && workload.backend->propose(workload.self, (atdb_history){.closing = true},
                                                  &proposal, &err) == ATDB_OK) {
        atdb_trial trial = {.candidate.recipe = proposal.recipe};
        if (proposal.recipe.kind != ATDB_RECIPE_INTERLEAVED ||
            atdb_recipe_may_split_sum(&proposal.recipe))
            continue;
        verify_realigned(&workload, &trial);
        assert_int_equal(trial.candidate.notes & ATDB_NOTES_LOSSY, 0);
        verified = true;
    }
    atdb_workload_close(&workload);
    return verified;
}

static void assert_interleavings(const char *rows, bool expected)
{
    char text[2048];
    snprintf(
        text, sizeof text,
        "transa,transb,m,n,k,dtype,out_dtype,ldb,ldc,batch,beta,epilogue,out_of_place,align_b\n%s",
        rows);
    atdb_list list = test_parse_list(text);
    for (size_t i = 0; i < list.count; i++)
        if (verify_listed_interleaving(&list.items[i].problem) != expected)
            test_fail("row %zu is %sinterleaved, of:\n%s", i + 1, expected ? "not " : "", rows);
    atdb_list_free(&list);
}

void test_interleavings_pass(void)
{
    assert_interleavings("T,N,201,16,32,bf16,,,,,,,,\n" /* eight phases of the output */
                         "T,N,202,19,32,fp16,,,,,,,,\n" /* four, of unequal numbers of columns */
                         "T,N,204,9,40,bf16,,,,,,,1,\n" /* two */
                         "T,N,207,27,32,bf16,,,,,,bias,,\n"
                         "T,N,200,16,32,bf16,,,203,,,,,\n" /* only the leading dimension */
                         "T,N,203,16,32,bf16,fp32,,,,,,,\n"
                         "T,N,101,12,32,tf32,,,,,,,,\n"
                         "N,N,32,16,201,bf16,,,,,,,,\n" /* eight phases of the sum */
                         "N,N,24,19,206,fp16,,,32,,,,,\n"
                         "N,N,16,9,200,bf16,,205,,,,,1,\n"
                         "N,N,32,17,203,bf16,fp32,,,,,,,\n" /* summed in the output itself */
                         "N,N,32,12,101,tf32,,,,,,,,\n"
                         "N,N,16,5,101,fp64,,,,,,,,\n"
                         "N,T,32,201,16,bf16,,,,,,,,\n" /* phases that are parts of each sum */
                         "N,T,24,202,19,fp16,,,32,,,,,\n"
                         "N,T,16,207,37,bf16,fp32,,,,,,1,\n"
                         "N,T,32,101,12,tf32,,,,,,,,\n",
                         true);
    assert_interleavings("T,N,200,16,32,bf16,,,,,,,,\n" /* aligned */
                         "T,N,201,7,32,bf16,,,,,,,,\n"  /* a phase would have no column */
                         "T,N,57,16,32,bf16,,,,,,,,\n"  /* it would be mostly edge */
                         "T,N,201,16,32,bf16,,,,,1,,,\n"
                         "T,N,201,16,32,bf16,,,,2,,,,\n"
                         "T,N,201,16,29,bf16,,,,,,,,\n" /* the inputs are misaligned too */
                         "N,N,32,16,201,bf16,,,,,,bias,,\n"
                         "N,N,32,16,201,bf16,,,,,,,,2\n"
                         "N,T,32,201,7,bf16,,,,,,,,\n"
                         "T,T,201,16,32,bf16,,,,,,,,\n",
                         false);
}
