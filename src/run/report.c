#include "run/report.h"

#include <inttypes.h>
#include <math.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "problem/cost.h"
#include "problem/range.h"
#include "problem/types.h"
#include "protobuf/message.h"
#include "record/convert.h"
#include "record/effort.h"
#include "record/phrase.h"

enum { COSTLIEST = 5, MOST_ADVICE = 4, LEAST_ADVISED_SIZE = 1024, ADVISED_MULTIPLE = 64 };

#define NOTABLE_SHARE 0.02

/* What one key came to, summed over the run's processes. */
typedef struct usage {
    atdb_problem problem;
    uint64_t calls;
    double time_ns, saved_ns;
    bool hit;
} usage;

typedef struct reckoning {
    atdb_run *run;
    atdb_arena *lasting, scratch;
    Atdb__RunReport *report;
    usage costliest[COSTLIEST];
    double gemm_ns, gemm_saved_ns, all_ns, untuned_ns, saved_ns, setup_saved_ns;
} reckoning;

static char *keep(reckoning *r, atdb_phrase phrase)
{
    atdb_utf8_repair(phrase.text);
    char *copy = atdb_arena_strdup(r->lasting, phrase.text);
    return copy ? copy : "";
}

/* Other methods than ours hold the GPU at its power limit, and a job sees about half of what they
 * find there. A recipe that realigns replaces a kernel that is slow at any clock. */
static double share_that_jobs_see(const Atdb__Result *result)
{
    const Atdb__Candidate *winner = atdb_result_winner(result);
    const bool realigns = winner && winner->scratch_bytes;
    const bool is_ours = result->method && strcmp(result->method->timing, ATDB_TIMING_METHOD) == 0;
    return realigns || is_ours ? 1 : 0.5;
}

static usage weigh_hit(usage u, const Atdb__Record *record, uint32_t chosen)
{
    const bool is_range = record->body_case == ATDB__RECORD__BODY_RANGE;
    atdb_times times = atdb_record_times(record);
    double share = is_range ? 0 : share_that_jobs_see(record->result);
    for (size_t i = 0; is_range && i < record->range->n_pieces; i++)
        share = fmax(share, share_that_jobs_see(record->range->pieces[i]->result));
    if (!is_range && chosen && (size_t)__builtin_ctz(chosen) < record->result->n_candidates)
        times.best_ns = record->result->candidates[__builtin_ctz(chosen)]->time_ns;
    const double gain_ns = (chosen || is_range) && times.default_ns && times.best_ns
                               ? (double)times.default_ns - (double)times.best_ns
                               : 0;
    u.hit = true;
    u.time_ns = (double)u.calls * (double)times.best_ns;
    u.saved_ns = (double)u.calls * gain_ns * share;
    return u;
}

static void add_usage(reckoning *r, usage u)
{
    *(u.hit ? &r->report->calls_hit : &r->report->calls_missed) += u.calls;
    r->all_ns += u.time_ns;
    r->untuned_ns += u.hit ? 0 : u.time_ns;
    r->saved_ns += u.saved_ns;
    if (u.problem.kind == ATDB_KIND_GEMM) {
        r->gemm_ns += u.time_ns + u.saved_ns;
        r->gemm_saved_ns += u.saved_ns;
    }
    for (usage *place = r->costliest; place < r->costliest + COSTLIEST; place++) {
        if (u.time_ns > place->time_ns) {
            const usage displaced = *place;
            *place = u;
            u = displaced;
        }
    }
}

static bool first_plan_came_from_block(const atdb_answers *answers)
{
    for (size_t slot = 0, count = answers->count; slot < count; slot++)
        if (answers->slots[slot]->kind == ATDB_KIND_PLAN)
            return answers->slots[slot]->block != NULL;
    return false;
}

/* Stock compiles the first shape's kernels only if its JIT cache is empty, as ours was if we have
 * restored anything. A first shape whose own plans were stored is counted with those; a block's
 * time leaves the kernels out. */
static void add_attention(reckoning *r, const atdb_asked *asked, const Atdb__AttentionUse *stored)
{
    const bool began_cold = atdb_artifacts_tally(&r->run->artifacts).restored > 0;
    for (size_t i = 0; i < ATDB_IPC_ATTENTIONS; i++) {
        const atdb_ipc_attention_counts *counts = &r->run->counters->attention[i];
        if (counts->slot_after != asked->slot + 1)
            continue;
        if (counts->diverted)
            r->setup_saved_ns += (double)stored->plan_ns * (double)counts->shapes *
                                 (double)counts->diverted /
                                 (double)r->run->counters->calls[asked->slot];
        if (began_cold && (counts->diverted || counts->first_plan_ns ||
                           first_plan_came_from_block(&r->run->answers)))
            r->setup_saved_ns +=
                fmax(0, (double)stored->first_plan_ns - (double)counts->first_plan_ns);
    }
}

static void add_key(reckoning *r, const atdb_asked *asked)
{
    const atdb_ipc_counters *counters = r->run->counters;
    const atdb_asked *source = asked->block ? asked->block : asked;
    usage u = {.calls = counters->calls[asked->slot]};
    Atdb__Record *record = NULL;
    Atdb__Key *key = NULL;
    atdb_arena_reset(&r->scratch);
    if (source->miss == ATDB_HIT)
        (void)atdb_message_unpack_trusted(&r->scratch, &atdb__record__descriptor, source->record,
                                          &record, NULL);
    if (record && record->stock_setup_us && counters->setups[asked->slot])
        r->setup_saved_ns += 1e3 * (double)record->stock_setup_us * counters->setups[asked->slot] -
                             (double)counters->setup_ns[asked->slot];
    if (record && asked->kind == ATDB_KIND_ATTENTION)
        add_attention(r, asked, record->attention);
    if (asked->kind == ATDB_KIND_PLAN) {
        r->report->restored += record && !asked->has_captured;
        r->report->compiled += asked->has_captured;
    }
    if (!atdb_kind_has(asked->kind, ATDB_IS_TUNED) ||
        atdb_message_unpack_trusted(&r->scratch, &atdb__key__descriptor, asked->key, &key, NULL) !=
            ATDB_OK ||
        atdb_problem_decode(key->problem, &u.problem, NULL) != ATDB_OK)
        return;
    u.time_ns = (double)u.calls * atdb_problem_cost_ns(&u.problem);
    add_usage(r, record
                     ? weigh_hit(u, record, counters->chosen[asked->slot] & ~ATDB_CHOSE_NEXT_PICK)
                     : u);
}

static void advise(reckoning *r, atdb_phrase phrase)
{
    for (size_t i = 0; i < r->report->n_advice; i++)
        if (strcmp(r->report->advice[i], phrase.text) == 0)
            return;
    if (r->report->n_advice < MOST_ADVICE)
        r->report->advice[r->report->n_advice++] = keep(r, phrase);
}

static atdb_phrase with_commas(int64_t size)
{
    return size < 1000
               ? atdb_phrase_of("%" PRId64, size)
               : atdb_phrase_of("%s,%03d", with_commas(size / 1000).text, (int)(size % 1000));
}

/* Of a size that the model fixes, such as a vocabulary's, and that is the length of some columns.
 */
static void advise_on_alignment(reckoning *r, const usage *u)
{
    const atdb_range_traits *traits = atdb_range_traits_of(&u->problem);
    const atdb_sizes sizes = atdb_problem_sizes(&u->problem);
    uint32_t axes = traits->contiguous_axes ? traits->contiguous_axes(&u->problem) : 0;
    for (axes &= ~atdb_range_axes(&u->problem); axes; axes &= axes - 1) {
        const int64_t size = sizes.of[__builtin_ctz(axes)];
        const int64_t aligned = (size + ADVISED_MULTIPLE - 1) / ADVISED_MULTIPLE * ADVISED_MULTIPLE;
        if (size >= LEAST_ADVISED_SIZE && size % atdb_range_vector(&u->problem))
            advise(r,
                   atdb_phrase_of("%s is misaligned: %s would be faster%s", with_commas(size).text,
                                  with_commas(aligned).text, u->hit ? " still" : ""));
    }
}

static void list_costliest(reckoning *r)
{
    Atdb__RunReport *report = r->report;
    for (const usage *u = r->costliest; u < r->costliest + COSTLIEST && u->time_ns > 0; u++) {
        Atdb__RunProblem *listed = atdb_message_new(r->lasting, &atdb__run_problem__descriptor);
        if (!listed)
            return;
        listed->subject = keep(r, atdb_phrase_problem(&u->problem));
        listed->calls = u->calls;
        listed->time_ns = (uint64_t)fmin(u->time_ns, 0x1p62);
        listed->hit = u->hit;
        report->costliest[report->n_costliest++] = listed;
        if (u->time_ns >= NOTABLE_SHARE * r->all_ns && u->calls > 1)
            advise_on_alignment(r, u);
    }
}

/* Other arguments may hold secrets. */
static atdb_phrase name_command(char *const *words)
{
    atdb_phrase phrase = atdb_phrase_of("%.60s", basename(*words));
    for (char *const *word = words + 1; *word; word++) {
        const char *dot = strrchr(*word, '.');
        if (**word != '-' && !strpbrk(*word, " \n=") &&
            (strcmp(word[-1], "-m") == 0 ||
             (dot && (strcmp(dot, ".py") == 0 || strcmp(dot, ".sh") == 0))))
            return atdb_phrase_of("%s %.100s", phrase.text, basename(*word));
    }
    return phrase;
}

static void describe_run(reckoning *r)
{
    const struct passwd *user = getpwuid(getuid());
    atdb_phrase host = {""};
    (void)gethostname(host.text, sizeof host.text - 1);
    r->report->command = keep(r, name_command(r->run->options.command));
    r->report->host = keep(r, host);
    r->report->user =
        keep(r, user ? atdb_phrase_of("%s", user->pw_name) : atdb_phrase_of("%u", getuid()));
    r->report->device = keep(
        r, atdb_phrase_of("%s", r->run->answers.count ? r->run->answers.slots[0]->device : ""));
    r->report->unix_ms = atdb_unix_ms();
    r->report->duration_ms = r->report->unix_ms - r->run->began_unix_ms;
}

static unsigned gpu_count(atdb_run *run)
{
    const atdb_gpu_list gpus = atdb_answers_gpus(&run->answers);
    unsigned count = *gpus.text != '\0';
    for (const char *at = gpus.text; *at; at++)
        count += *at == ',';
    return count;
}

const Atdb__RunReport *atdb_run_report(atdb_run *run)
{
    static atdb_arena lasting;
    lasting = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    reckoning r = {run, &lasting, ATDB_ARENA(ATDB_RECORD_ARENA_BYTES),
                   .report = atdb_message_new(&lasting, &atdb__run_report__descriptor)};
    Atdb__RunReport *report = r.report;
    if (!report || !(report->advice = atdb_arena_alloc(&lasting, MOST_ADVICE, sizeof(char *))) ||
        !(report->costliest = atdb_arena_alloc(&lasting, COSTLIEST, sizeof(Atdb__RunProblem *))))
        return NULL;
    for (size_t slot = 0, count = run->answers.count; slot < count; slot++)
        if (run->answers.slots[slot]->settled && run->answers.slots[slot]->takes_result)
            add_key(&r, run->answers.slots[slot]);
    atdb_arena_free(&r.scratch);

    /* Ranks, one on each GPU, save their time side by side. */
    const double processes = fmax(1, gpu_count(run));
    const atdb_artifact_tally artifacts = atdb_artifacts_tally(&run->artifacts);
    report->startup_saved_ms =
        artifacts.time_saved_ms + (uint64_t)fmax(0, r.setup_saved_ns / processes / 1e6);
    report->kernels_saved_ms = (uint64_t)fmax(0, r.saved_ns / processes / 1e6);
    report->gemm_saved_permille =
        r.gemm_saved_ns > 0 ? (uint32_t)round(1000 * r.gemm_saved_ns / r.gemm_ns) : 0;
    report->restored += artifacts.restored;
    report->compiled += artifacts.made + (uint64_t)run->counters->plans_put_off;
    describe_run(&r);
    list_costliest(&r);
    if (r.untuned_ns > NOTABLE_SHARE * r.all_ns)
        advise(&r, atdb_phrase_of("%.0f%% of its time in cuBLAS and cuDNN was untuned",
                                  100 * r.untuned_ns / r.all_ns));
    return report;
}
