/* The lines that close a run: what was used, what was not and why, and what to do next. */
#include "run/run.h"

#include "base/paths.h"
#include "base/text.h"
#include "protobuf/json.h"
#include "record/phrase.h"
#include "run/shared/sharing.h"
#include "run/warnings.h"
#include "run/wrong_defaults.h"

#include <atdb/atdb.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In JSON, and in a line of text. */
typedef struct reason_names {
    const char *name, *words;
} reason_names;

static const reason_names fallbacks[ATDB_FALLBACKS] = {
    [ATDB_FALLBACK_NOT_MODELLED] = {"not_modelled", "not modelled"},
    [ATDB_FALLBACK_OUTSIDE_LIMITS] = {"outside_limits", "outside the job's limits"},
    [ATDB_FALLBACK_REFUSED] = {"refused", "refused by the library"},
    [ATDB_FALLBACK_PASSED_OVER] = {"passed_over", "on a plan that the job took over the tuned one"},
    [ATDB_FALLBACK_BAD_PLAN] = {"bad_plan", "with a plan that cuDNN refused"},
    [ATDB_FALLBACK_BANNED_PLAN] = {"banned_plan", "whose plan is banned"},
    [ATDB_FALLBACK_NO_SCRATCH] = {"no_scratch", "without scratch memory"},
    [ATDB_FALLBACK_TOO_MANY] = {"too_many", "past the limit on distinct shapes"},
    [ATDB_FALLBACK_NO_ANSWER] = {"no_answer", "with no answer in time"},
};

static const reason_names guarantees[ATDB_GUARANTEES] = {
    [ATDB_GUARANTEE_DETERMINISM] =
        {"determinism", "determinism; with --record, and then --map, it gets tuned ones "
                        "that never change"},
    [ATDB_GUARANTEE_BATCH_INVARIANCE] = {"batch_invariance", "batch invariance"},
};

static void print_savings(const Atdb__RunReport *report)
{
    const double startup_s = (double)report->startup_saved_ms / 1000;
    const double percent = report->gemm_saved_permille / 10.0;
    char text[128] = "";
    const bool started_sooner = startup_s >= 0.05;
    if (started_sooner)
        atdb_append(text, sizeof text, "%.*f s of start-up", startup_s < 9.95, startup_s);
    if (percent >= 0.5)
        atdb_append(text, sizeof text, "%s%.0f%% of GEMM time", *text ? " and " : "",
                    round(percent));
    if (*text)
        atdb_say(stderr, "atdb: saved about %s (an estimate%s)", text,
                 started_sooner ? ", against empty caches" : "");
    else
        atdb_say(stderr, "atdb: saved 0 s%s",
                 report->compiled || report->calls_missed ? " so far" : "");
}

static void print_totals(const atdb_run_tally *t)
{
    char why[512] = "";
    for (atdb_miss miss = ATDB_MISS_NOT_TUNED; miss < ATDB_MISS_KINDS; miss++)
        if (t->by_miss[miss])
            atdb_append(why, sizeof why, "%s%" PRIu64 " %s", *why ? ", " : " (", t->by_miss[miss],
                        atdb_miss_name(miss));
    for (char *underscore; (underscore = strchr(why, '_'));)
        *underscore = ' ';
    char compiled[48] = "";
    if (t->compiled + t->put_off != t->saved)
        snprintf(compiled, sizeof compiled, "%" PRIu64 " compiled, ", t->compiled + t->put_off);
    atdb_say(stderr,
             "atdb: %s, %" PRIu64 " miss%s%s%s, %s; %s restored, %s%" PRIu64 " saved; digest %s",
             atdb_phrase_count(t->hits, "hit").text, t->misses, t->misses == 1 ? "" : "es", why,
             *why ? ")" : "", atdb_phrase_count(t->fallbacks, "fallback").text,
             atdb_phrase_count(t->restored, "plan").text, compiled, t->saved, t->digest.text);
}

static void print_changing_shapes(const atdb_run_tally *t)
{
    if (t->ranges)
        atdb_say(stderr, "atdb: %s served changing sizes; %" PRIu64 " of %s hit",
                 atdb_phrase_count(t->ranges, "range").text, t->hit_calls,
                 atdb_phrase_count(t->hit_calls + t->missed_calls, "call").text);
    if (t->diverted)
        atdb_say(stderr,
                 "atdb: %s of attention ran on PyTorch's own kernels, which need no plan for each "
                 "length",
                 atdb_phrase_count(t->diverted, "call").text);
}

static void print_artifacts(const atdb_artifact_tally *t)
{
    const atdb_artifact_remarks *remarks = &t->remarks;
    atdb_say(stderr, "atdb: compile caches: %s restored, %" PRIu64 " saved",
             atdb_phrase_count(t->restored, "artifact").text, t->saved);
    if (remarks->untrusted)
        atdb_say(stderr,
                 "atdb: the job compiled %s that others had stored; if you trust that writer with "
                 "your account, add: --trust %s",
                 atdb_phrase_count(remarks->untrusted, "artifact").text, remarks->writer.text);
    if (remarks->withheld)
        atdb_say(stderr, "atdb: not saved: %s chosen by timing, since no GPU was known to be idle",
                 atdb_phrase_count(remarks->withheld, "artifact").text);
    for (size_t i = 0; i < ATDB_MAX_NOTES && *remarks->notes[i]; i++)
        atdb_say(stderr, "atdb: %s", remarks->notes[i]);
}

static void print_fallbacks(const atdb_run *run)
{
    char text[512] = "";
    for (size_t i = 0; i < ATDB_FALLBACKS; i++)
        if (run->counters->fallbacks[i])
            atdb_append(text, sizeof text, "%s%s %s", *text ? ", " : "",
                        atdb_phrase_count(run->counters->fallbacks[i], "call").text,
                        fallbacks[i].words);
    if (*text)
        atdb_say(stderr, "atdb: fallbacks: %s", text);
}

static void print_guarantees(const atdb_run *run)
{
    for (size_t i = ATDB_GUARANTEE_NONE + 1; i < ATDB_GUARANTEES; i++)
        if (run->counters->left_stock[i])
            atdb_say(stderr, "atdb: %s ran the library's own kernels, since the job asks for %s",
                     atdb_phrase_count(run->counters->left_stock[i], "call").text,
                     guarantees[i].words);
}

/* Appends a flag, its value quoted for a shell if need be. */
static void append_flag(atdb_path *command, const char *name, const char *value)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:@,=";
    if (!value || !*value)
        return;
    const char *quote = value[strspn(value, plain)] ? "'" : "";
    atdb_append(command->text, sizeof command->text, " --%s %s", name, quote);
    for (; *value; value++)
        atdb_append(command->text, sizeof command->text, *value == '\'' ? "'\\'%c" : "%c", *value);
    atdb_append(command->text, sizeof command->text, "%s", quote);
}

/* Empty if there is nothing to tune. */
static atdb_path next_command(const atdb_run *run, const atdb_run_tally *t,
                              const atdb_deliveries *d)
{
    atdb_path command = {""};
    const bool only_checks = t->tunable == t->unreported;
    const bool local = only_checks ? d->cannot_check : d->cannot_tune.status != ATDB_OK;
    const bool daemon_checks = d->tunes_when_idle && !local && !run->options.daemon_is_temporary;
    if (only_checks && (!d->has_unchecked || daemon_checks))
        return command;
    snprintf(command.text, sizeof command.text, "atdb tune %s--misses", local ? "--local " : "");
    append_flag(&command, "libs", local ? t->libs.text : NULL);
    append_flag(&command, "server", run->options.server);
    append_flag(&command, "token-file", run->options.token_file);
    append_flag(&command, "ca-file", run->options.ca_file);
    return command;
}

static void print_sharing(atdb_run *run)
{
    const atdb_sharing_tally shared = atdb_sharing_tally_of(run);
    if (run->sharing && shared.trouble.status == ATDB_OK)
        atdb_say(stderr, "atdb: shared folder: %s taken, %" PRIu64 " given%s",
                 atdb_phrase_count(shared.taken, "record").text, shared.given,
                 shared.is_behind ? ", and more on their way" : "");
}

static void print_warnings(json_t *warnings)
{
    for (size_t i = 0; i < json_array_size(warnings); i++)
        atdb_say(stderr, "atdb: %s", json_string_value(json_array_get(warnings, i)));
    json_decref(warnings);
}

static void print_advice(const atdb_run_options *options, const atdb_run_tally *t,
                         const atdb_path *command, const atdb_deliveries *d)
{
    if (t->tunable == t->unreported)
        atdb_say(stderr,
                 "atdb: to check the library's own picks for wrong results, add --tune, or run: %s",
                 command->text);
    else if (d->cannot_tune.status != ATDB_OK)
        atdb_say(stderr, "atdb: the daemon cannot tune with this job's GPU and libraries; run: %s",
                 command->text);
    else if (options->daemon_is_temporary) /* it will not see the GPU idle */
        atdb_say(stderr, "atdb: to tune the misses, add --tune, or run next%s: %s",
                 options->store_is_temporary ? " in this container or allocation" : "",
                 command->text);
    else if (d->tunes_when_idle)
        atdb_say(stderr, "atdb: misses are tuned when the GPU is idle, or at once with: %s",
                 command->text);
    else
        atdb_say(stderr, "atdb: to tune the misses, run: %s", command->text);
}

void atdb_run_print_json(json_t *object)
{
    char *text =
        object ? atdb_json_dump(object, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9))
               : NULL;
    if (text)
        fprintf(stderr, "%s\n", text);
    free(text);
    json_decref(object);
}

static void add_count(json_t *object, const char *name, uint64_t count)
{
    if (count)
        json_object_set_new(object, name, json_integer((json_int_t)count));
}

static void print_json(const atdb_run *run, const Atdb__RunReport *report, const atdb_run_tally *t,
                       const atdb_path *command, json_t *warnings)
{
    json_t *by_miss = json_object();
    json_t *by_fallback = json_object();
    json_t *by_guarantee = json_object();
    for (atdb_miss miss = ATDB_MISS_NOT_TUNED; miss < ATDB_MISS_KINDS; miss++)
        add_count(by_miss, atdb_miss_name(miss), t->by_miss[miss]);
    for (size_t i = 0; i < ATDB_FALLBACKS; i++)
        add_count(by_fallback, fallbacks[i].name, run->counters->fallbacks[i]);
    for (size_t i = ATDB_GUARANTEE_NONE + 1; i < ATDB_GUARANTEES; i++)
        add_count(by_guarantee, guarantees[i].name, run->counters->left_stock[i]);
    json_t *notes = json_array();
    for (size_t i = 0; i < ATDB_MAX_NOTES && *t->artifacts.remarks.notes[i]; i++)
        json_array_append_new(notes, atdb_json_string(t->artifacts.remarks.notes[i]));
    json_t *wrong = atdb_run_wrong_defaults_json(run);
    // clang-format off
    json_t *summary = json_pack("{sI sI so sf sf sf sI sI sI sI sI so so sI sI sI sI sI so so sI sI sI so ss so*}",
        "hits", t->hits, "misses", t->misses, "misses_by_reason", by_miss,
        "seconds_saved", (double)(report->startup_saved_ms + report->kernels_saved_ms) / 1000,
        "startup_seconds_saved", (double)report->startup_saved_ms / 1000,
        "gemm_percent_saved", report->gemm_saved_permille / 10.0,
        "ranges", t->ranges, "calls_hit", t->hit_calls, "calls_missed", t->missed_calls,
        "attention_diverted", t->diverted,
        "fallbacks", t->fallbacks, "fallbacks_by_reason", by_fallback, "left_stock", by_guarantee,
        "plans_restored", t->restored, "plans_compiled", t->compiled + t->put_off,
        "plans_saved", t->saved,
        "artifacts_restored", t->artifacts.restored, "artifacts_saved", t->artifacts.saved,
        "notes", notes, "warnings", warnings,
        "xla_results_loaded", t->xla.loaded, "xla_results_saved", t->xla.saved,
        "wrong_defaults", (json_int_t)json_array_size(wrong), "wrong_default_problems", wrong,
        "digest", t->digest.text, "next", *command->text ? atdb_json_string(command->text) : NULL);
    // clang-format on
    atdb_run_print_json(summary);
}

static void print_xla_results(const atdb_xla_tally *xla)
{
    atdb_say(stderr, "atdb: JAX: %s loaded, %" PRIu64 " saved",
             atdb_phrase_count(xla->loaded, "autotuning result").text, xla->saved);
}

static void print_nothing_steered(const atdb_run *run)
{
    const char *wait_ms = getenv(ATDB_ENV_WAIT);
    if (wait_ms && strcmp(wait_ms, "0") == 0)
        atdb_say(stderr, "atdb: " ATDB_ENV_WAIT " is 0, so the job asked nothing and ran stock");
    else
        atdb_say(stderr, "atdb: no cuBLAS or cuDNN call of the job's reached atdb%s",
                 atdb_run_find_process(run, 0)
                     ? " so far; what it left running stays steered"
                     : "; one does only from a process that keeps the run's user, network "
                       "namespace and environment, LD_PRELOAD included");
}

void atdb_run_summarise(atdb_run *run, const Atdb__RunReport *report,
                        const atdb_deliveries *deliveries)
{
    atdb_run_tally t = {0};
    atdb_run_count(run, &t);
    const atdb_path command = next_command(run, &t, deliveries);
    if (run->options.json) {
        print_json(run, report, &t, &command, atdb_run_warnings(run, &t, deliveries));
        return;
    }
    const bool compiled = run->artifacts.used || t.artifacts.made;
    if (compiled || run->answers.count)
        print_savings(report);
    if (compiled || (t.artifacts.restored && run->answers.count))
        print_artifacts(&t.artifacts);
    if (t.xla.used)
        print_xla_results(&t.xla);
    if (run->answers.count || t.fallbacks || t.left_stock) {
        print_totals(&t);
        print_changing_shapes(&t);
        print_fallbacks(run);
        print_guarantees(run);
    } else if (!t.xla.used && !compiled) {
        print_nothing_steered(run);
        return;
    }
    print_sharing(run);
    print_warnings(atdb_run_warnings(run, &t, deliveries));
    if (*command.text && run->options.misses_fd < 0)
        print_advice(&run->options, &t, &command, deliveries);
}
