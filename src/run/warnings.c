#include "run/warnings.h"

#include "protobuf/json.h"
#include "record/phrase.h"
#include "run/shared/sharing.h"

#include <inttypes.h>
#include <stdarg.h>

ATDB_PRINTF(2, 3) static void warn(json_t *all, const char *format, ...)
{
    char text[sizeof(atdb_path) + sizeof(atdb_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_array_append_new(all, atdb_json_string(text));
}

static const char *reason(const atdb_error *error)
{
    return error->status == ATDB_OK ? "the daemon is slow, and they are still on their way"
                                    : error->message;
}

static void warn_of_daemon(json_t *all, atdb_run *run, const atdb_run_tally *t,
                           const atdb_deliveries *d)
{
    pthread_mutex_lock(&run->daemon.mutex);
    const atdb_error failure = run->daemon.failure;
    const atdb_error distrust = run->daemon.distrust;
    pthread_mutex_unlock(&run->daemon.mutex);
    if (failure.status != ATDB_OK)
        warn(all, "lookups failed: %s", failure.message);
    else if (distrust.status != ATDB_OK && (t->compiled || t->artifacts.made))
        warn(all, "no plans or artifacts were restored: %s", distrust.message);
    if (t->unreported)
        warn(all, "%" PRIu64 " of the misses went unrecorded%s%s", t->unreported,
             failure.status ? "" : ": ", failure.status ? "" : reason(&d->misses));
    else if (t->unreported_checks && failure.status == ATDB_OK)
        warn(all,
             "the library's own picks for %s went unrecorded, so the daemon cannot check them: %s",
             atdb_phrase_count(t->unreported_checks, "problem").text, reason(&d->misses));
    if (t->compiled > t->saved && failure.status == ATDB_OK)
        warn(all, "%s went unsaved: %s", atdb_phrase_count(t->compiled - t->saved, "plan").text,
             reason(&d->plans));
    if (t->artifacts.made > t->artifacts.saved && failure.status == ATDB_OK)
        warn(all, "%s went unsaved: %s",
             atdb_phrase_count(t->artifacts.made - t->artifacts.saved, "artifact").text,
             reason(&d->artifacts));
    if (d->fleet_lacks_code && (t->saved || t->artifacts.saved) && !run->sharing)
        warn(all, "what this run compiled will not reach the fleet's other hosts; start "
                  "their daemons, and this one, with --fleet-plans on");
}

static void warn_of_folder(json_t *all, atdb_run *run, const atdb_run_tally *t)
{
    const char *path = run->options.shared.path;
    const atdb_sharing_tally shared = atdb_sharing_tally_of(run);
    if (shared.trouble.status != ATDB_OK)
        warn(all, "the shared folder %s: %s", path, shared.trouble.message);
    if (shared.is_no_volume && (shared.given || t->tunable))
        warn(all, "%s is this container's own and ends with it; mount a volume there", path);
    if (shared.has_unused_results)
        warn(all,
             "the results, wrong defaults and bans in %s were not used, since a server is named; "
             "unset ATDB_SERVER or --server, or import its .atdb files there",
             path);
    atdb_error why;
    if (atdb_passed_over_check_damage(&shared.passed_over, path, &why) != ATDB_OK)
        warn(all, "%s", why.message);
    if ((t->compiled || t->artifacts.made || t->misses) &&
        atdb_passed_over_check_trust(&shared.passed_over, path, &why) != ATDB_OK)
        warn(all, "%s", why.message);
}

static void warn_of_loss(json_t *all, const atdb_run_options *options, const atdb_run_tally *t)
{
    const bool has_learned = t->compiled || t->artifacts.made || t->xla.saved || t->tunable;
    if (options->store_is_temporary && has_learned && !options->shared.path &&
        !options->record_path)
        warn(all, "what this run learned will be lost with this container or allocation; set "
                  "ATDB_SHARED_DIR to a folder that lasts");
}

json_t *atdb_run_warnings(atdb_run *run, const atdb_run_tally *tally,
                          const atdb_deliveries *deliveries)
{
    json_t *all = json_array();
    if (run->counters->any_unreplaced)
        warn(all,
             "a banned or wrong kernel ran, since the library would run no other in its place");
    if (tally->artifacts.remarks.trouble.status != ATDB_OK)
        warn(all, "some artifacts were lost: %s", tally->artifacts.remarks.trouble.message);
    if (tally->xla.unsaved)
        warn(all, "JAX: its latest autotuning results were not saved: %s",
             reason(&deliveries->xla_results));
    if (!run->options.map_path)
        warn_of_daemon(all, run, tally, deliveries);
    if (run->sharing)
        warn_of_folder(all, run, tally);
    warn_of_loss(all, &run->options, tally);
    return all;
}
