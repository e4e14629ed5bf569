/* atdb delete, for records that are named, and atdb prune, for those of a version, age or origin.
 */
#include "base/text.h"
#include "cli/filter.h"
#include "cli/manage.h"
#include "cli/output/table.h"
#include "cli/sharing.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { REQUEST_HASHES = 4096 };

typedef struct deletion {
    atdb_cli *cli;
    atdb_path route;
    atdb_text_table table;
    uint64_t records, missing, misses, wrong_defaults_deleted, wrong_defaults_kept;
    atdb_pack_deletion in_folder;
    atdb_phrase reach;
    const char *first_missing;
} deletion;

static atdb_status show_group(deletion *d, const Atdb__DeletedGroup *group, atdb_error *err)
{
    const atdb_versions versions = atdb_versions_decode(group->versions);
    if (!d->cli->given[ATDB_OPT_JSON]) {
        ATDB_TABLE_ROW(&d->table, group->device, group->kind,
                       versions.cublaslt ? atdb_phrase_versions(versions).text : "-",
                       atdb_phrase_of("%" PRIu64, group->records).text);
        return ATDB_OK;
    }
    atdb_line line = {0};
    atdb_line_text(&line, "device", group->device);
    atdb_line_text(&line, "kind", group->kind);
    atdb_line_versions(&line, versions);
    atdb_line_number(&line, "records", group->records);
    atdb_line_set(&line, "dry_run", json_boolean(d->cli->given[ATDB_OPT_DRY_RUN]));
    return atdb_line_print(&line, err);
}

static atdb_phrase phrase_reach(const Atdb__DeleteSummary *summary)
{
    if (!summary->fleet_wide)
        return atdb_phrase_of("%s", "");
    return atdb_phrase_of(" on every host of the fleet (%" PRIu32 " up now)", summary->fleet_hosts);
}

static atdb_status rehearse(deletion *d, const Atdb__DeleteRequest *body, Atdb__DeleteSummary **out,
                            atdb_pack_deletion *in_folder, atdb_error *err)
{
    *in_folder = d->in_folder;
    in_folder->dry_run = true;
    ATDB_TRY(atdb_cli_delete_shared(d->cli, in_folder, err));
    atdb_path route = d->route;
    ATDB_TRY(atdb_query_add(&route, "dry_run", "1", err));
    const atdb_http_request request = {
        .path = route.text, .body = &body->base, .reply_type = &atdb__delete_summary__descriptor};
    return atdb_cli_call(d->cli, &d->cli->arena, request, out, err);
}

static atdb_phrase phrase_in_folder(uint64_t count)
{
    return atdb_phrase_of(
        count ? ", and %" PRIu64 " of the shared folder's plans and artifacts" : "", count);
}

static atdb_status confirm(deletion *d, const Atdb__DeleteRequest *body, atdb_error *err)
{
    Atdb__DeleteSummary *trial = NULL;
    atdb_pack_deletion in_folder;
    ATDB_TRY(rehearse(d, body, &trial, &in_folder, err));
    if (!trial->records && !in_folder.count)
        return ATDB_OK;
    size_t devices = trial->n_groups > 0;
    for (size_t i = 1; i < trial->n_groups; i++)
        devices += strcmp(trial->groups[i]->device, trial->groups[i - 1]->device) != 0;
    const atdb_phrase extent =
        atdb_phrase_of("%s of %s%s%s", atdb_phrase_count(trial->records, "record").text,
                       atdb_phrase_count(devices, "device").text, phrase_reach(trial).text,
                       phrase_in_folder(in_folder.count).text);
    if (!isatty(STDIN_FILENO))
        return atdb_fail(err, ATDB_ERR_DENIED,
                         "this would delete %s, and there is no terminal to ask; pass --yes",
                         extent.text);
    char answer[16] = "";
    fprintf(stderr, "Delete %s? [y/N] ", extent.text);
    if (fgets(answer, sizeof answer, stdin) && atdb_word_is_among(answer, "y yes"))
        return ATDB_OK;
    return atdb_fail(err, ATDB_ERR_DENIED, "nothing was deleted");
}

/* One problem has the same hash on every device, and whoever copied it had one device in mind. */
static atdb_status refuse_ambiguous(deletion *d, const Atdb__DeleteRequest *body, atdb_error *err)
{
    Atdb__DeleteSummary *trial = NULL;
    atdb_pack_deletion in_folder;
    ATDB_TRY(rehearse(d, body, &trial, &in_folder, err));
    const size_t groups = trial->n_groups;
    const char *first = groups ? trial->groups[0]->device : in_folder.devices[0].text;
    for (size_t i = 0; i < groups + ATDB_COUNT(in_folder.devices); i++) {
        const char *other =
            i < groups ? trial->groups[i]->device : in_folder.devices[i - groups].text;
        if (*other && strcmp(other, first) != 0)
            return atdb_fail(err, ATDB_ERR_INVALID,
                             "both '%s' and '%s' have such records; give --device, or --all", first,
                             other);
    }
    return ATDB_OK;
}

static atdb_status send_batch(deletion *d, const char **hashes, size_t count, atdb_error *err)
{
    atdb_cli *cli = d->cli;
    Atdb__DeleteRequest body = ATDB__DELETE_REQUEST__INIT;
    Atdb__DeleteSummary *summary = NULL;
    body.hashes = (char **)hashes;
    body.n_hashes = count < REQUEST_HASHES ? count : REQUEST_HASHES;
    body.all = cli->given[ATDB_OPT_ALL] != NULL;
    const bool named = count || cli->given[ATDB_OPT_HASH];
    if (named && !cli->given[ATDB_OPT_DEVICE] && !body.all)
        ATDB_TRY(refuse_ambiguous(d, &body, err));
    if (!named && body.all && !cli->given[ATDB_OPT_YES] && !cli->given[ATDB_OPT_DRY_RUN])
        ATDB_TRY(confirm(d, &body, err));
    ATDB_TRY(atdb_cli_change(cli, d->route, &body.base, &atdb__delete_summary__descriptor, &summary,
                             err));
    if (summary->n_missing && !d->missing)
        d->first_missing = summary->missing[0];
    d->missing += summary->n_missing;
    d->records += summary->records;
    d->misses += summary->misses;
    d->wrong_defaults_deleted += summary->wrong_defaults_deleted;
    d->wrong_defaults_kept += summary->wrong_defaults_kept;
    d->reach = phrase_reach(summary);
    for (size_t i = 0; i < summary->n_groups; i++)
        ATDB_TRY(show_group(d, summary->groups[i], err));
    return atdb_text_table_flush(&d->table, err);
}

static atdb_status print_folders_line(const atdb_pack_deletion *in_folder, atdb_error *err)
{
    atdb_line line = {0};
    atdb_line_set(&line, "shared", json_true());
    atdb_line_number(&line, "records", in_folder->count);
    atdb_line_set(&line, "dry_run", json_boolean(in_folder->dry_run));
    return atdb_line_print(&line, err);
}

static void say_wrong_defaults(const deletion *d)
{
    if (d->wrong_defaults_deleted)
        atdb_say(stderr,
                 "atdb: that covers %s with a wrong default; until it is found again, jobs would "
                 "get the library's wrong kernel",
                 atdb_phrase_count(d->wrong_defaults_deleted, "result").text);
    if (d->wrong_defaults_kept)
        atdb_say(stderr,
                 "atdb: that leaves %s with a wrong default, which only `atdb delete` removes",
                 atdb_phrase_count(d->wrong_defaults_kept, "result").text);
}

static atdb_status delete_matching(atdb_cli *cli, const char *route, const char **hashes,
                                   size_t count, atdb_error *err)
{
    deletion d = {.cli = cli, .table.headings = {"DEVICE", "KIND", "LIBRARIES", ">RECORDS"}};
    atdb_identifier device;
    ATDB_TRY(atdb_path_format(&d.route, err, "%s", route));
    ATDB_TRY(atdb_cli_query_filter(cli, &d.route, err));
    d.in_folder = (atdb_pack_deletion){
        .hashes = hashes, .hash_count = count, .dry_run = cli->given[ATDB_OPT_DRY_RUN] != NULL};
    ATDB_TRY(atdb_cli_filter(cli, &d.in_folder.filter, err));
    if (cli->given[ATDB_OPT_DEVICE]) {
        ATDB_TRY(atdb_cli_known_device(cli, cli->given[ATDB_OPT_DEVICE], &device, err));
        ATDB_TRY(atdb_query_add(&d.route, "device", device.text, err));
        ATDB_TRY(atdb_filter_set(&d.in_folder.filter, ATDB_BY_DEVICE, device.text, err));
    }
    cli->patient = true;
    for (size_t at = 0; at == 0 || at < count; at += REQUEST_HASHES)
        ATDB_TRY(send_batch(&d, count ? hashes + at : NULL, count - at, err));
    ATDB_TRY(atdb_cli_delete_shared(cli, &d.in_folder, err));
    if (!cli->given[ATDB_OPT_JSON])
        atdb_say(stdout, "%s %s%s%s%s.", cli->given[ATDB_OPT_DRY_RUN] ? "Would delete" : "Deleted",
                 atdb_phrase_count(d.records, "record").text, d.reach.text,
                 phrase_in_folder(d.in_folder.count).text,
                 d.misses ? atdb_phrase_of(", and %" PRIu64 " of the misses", d.misses).text : "");
    else if (d.in_folder.count)
        ATDB_TRY(print_folders_line(&d.in_folder, err));
    say_wrong_defaults(&d);
    if (d.missing > d.in_folder.count && hashes == cli->words)
        return atdb_fail(err, ATDB_MISS, "there is no record %s%s", d.first_missing,
                         d.missing > 1 ? ", nor of some other hashes given" : "");
    return ATDB_OK;
}

/* For the device and versions that a lookup would use. */
static atdb_status delete_listed(atdb_cli *cli, const atdb_list *list, atdb_error *err)
{
    atdb_target target;
    ATDB_TRY(atdb_target_choose(cli, list, &target, err));
    const char **hashes = atdb_arena_alloc(&cli->arena, list->count, sizeof *hashes);
    cli->given[ATDB_OPT_DEVICE] = atdb_arena_strdup(&cli->arena, target.device.text);
    atdb_arena scratch = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_status status = ATDB_OK;
    for (size_t i = 0; hashes && i < list->count && status == ATDB_OK; i++) {
        atdb_key key;
        atdb_arena_reset(&scratch);
        status = atdb_key_make(&scratch, target.versions, &list->items[i].problem, &key, err);
        if (status == ATDB_OK)
            hashes[i] = atdb_arena_strdup(&cli->arena, atdb_hash_format(&key.hash).text);
    }
    atdb_arena_free(&scratch);
    ATDB_TRY(cli->arena.exhausted ? atdb_fail_nomem(err) : status);
    return delete_matching(cli, "/v1/delete", hashes, list->count, err);
}

static bool any_given(const atdb_cli *cli, atdb_option_set options)
{
    return atdb_cli_given(cli) & options;
}

static atdb_status run_delete(atdb_cli *cli, const atdb_list *unused, atdb_error *err)
{
    (void)unused;
    atdb_list list = {0};
    if (!cli->word_count && !cli->has_problem &&
        !any_given(cli, ATDB_FILTER_OPTIONS | ATDB_TAKES(ALL)))
        return atdb_misuse(cli, err, "say what to delete: hashes, problems, a filter, or --all");
    atdb_status status = atdb_cli_read_subjects(cli, &list, err);
    if (status == ATDB_OK && list.count)
        status = delete_listed(cli, &list, err);
    else if (status == ATDB_OK && cli->given[ATDB_OPT_LIBS])
        status = atdb_misuse(cli, err, "--libs goes with problems; a filter takes versions");
    else if (status == ATDB_OK)
        status = delete_matching(cli, "/v1/delete", cli->words, cli->word_count, err);
    atdb_list_free(&list);
    return status;
}

static atdb_status run_prune(atdb_cli *cli, const atdb_list *unused, atdb_error *err)
{
    (void)unused;
    if (!any_given(cli, ATDB_TAKES(CUBLASLT) | ATDB_TAKES(CUDNN) | ATDB_TAKES(CUDA_MAJOR) |
                            ATDB_TAKES(OLDER_THAN) | ATDB_TAKES(HOST) | ATDB_TAKES(GPU)))
        return atdb_misuse(cli, err, "prune needs a version, --older-than, --host or --gpu");
    return delete_matching(cli, "/v1/prune", NULL, 0, err);
}

#define AFTERWARDS                                                                                 \
    "Bans and aliases stay unless they are named. An old map brings a deleted record back only\n"  \
    "with `atdb import --restore`; tuning its problem again does too. It takes an admin's "        \
    "right.\n"

const atdb_command atdb_command_delete = {
    .name = "delete",
    .summary = "delete records, by hash, by problem or by filter",
    .details =
        "Deletes the records with these hashes, or of these problems on the device and libraries\n"
        "that a lookup would use, or else all that meet the flags. With --all it asks "
        "first.\n" AFTERWARDS,
    .examples = "  atdb delete b71fd2bf1be885d6975999ece17afc25\n"
                "  atdb delete shapes.csv --device H100 --cublaslt 13.1.0\n"
                "  atdb delete --kind plan --dry-run\n",
    .operands = ATDB_PROBLEM_FLAGS,
    .words = " [HASH...|FILE|PROBLEM-FLAGS]",
    .options = ATDB_FILTER_OPTIONS | ATDB_TAKES(LIBS) | ATDB_TAKES(ALL) | ATDB_TAKES(YES) |
               ATDB_TAKES(DRY_RUN),
    .deletes = true,
    .changes_records = true,
    .run = run_delete,
};

const atdb_command atdb_command_prune = {
    .name = "prune",
    .summary = "delete the records of a version, an age, or a host or GPU",
    .details =
        "Deletes the records that meet all the flags, which must give a library version, an\n"
        "age, or the host or GPU that measured. Results that show a wrong default "
        "stay.\n" AFTERWARDS,
    .examples = "  atdb prune --cudnn 9.14.0 --dry-run\n"
                "  atdb prune --host node17 --older-than 2026-03-01\n",
    .options = (ATDB_FILTER_OPTIONS & ~ATDB_TAKES(HASH)) | ATDB_TAKES(DRY_RUN),
    .deletes = true,
    .changes_records = true,
    .run = run_prune,
};
