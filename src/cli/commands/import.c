/* atdb import: sends a file to the daemon, which checks and merges it. */
#include "api.pb-c.h"
#include "base/spool.h"
#include "cli/filter.h"
#include "cli/manage.h"
#include "cli/output/output.h"
#include "cli/sharing.h"
#include "formats/maps/format.h"

#include <fts.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

static atdb_status report(const atdb_cli *cli, const Atdb__ImportSummary *summary, atdb_error *err)
{
    atdb_say_all_left_out(atdb_cli_file_name(cli), summary->left_out, summary->n_left_out);
    for (size_t i = 0; i < summary->n_unused; i++)
        atdb_say(stderr, "atdb: %s: --%s was not used; the file has its own",
                 atdb_cli_file_name(cli), summary->unused[i]);
    if (!cli->given[ATDB_OPT_JSON]) {
        atdb_say(stdout,
                 "%s %s from %s: %" PRIu64 " added, %" PRIu64 " replaced, %" PRIu64 " kept.",
                 summary->dry_run ? "Would import" : "Imported",
                 atdb_phrase_count(summary->records, "record").text, atdb_cli_file_name(cli),
                 summary->added, summary->replaced, summary->kept);
        if (summary->deleted)
            atdb_say(stdout, "Of those replaced, the file deletes %" PRIu64 ".", summary->deleted);
        if (summary->restored)
            atdb_say(stdout, "Of those replaced, the file restores %" PRIu64 ".",
                     summary->restored);
        if (summary->stay_deleted)
            atdb_say(stdout,
                     "Of those kept, this store has deleted %" PRIu64
                     ", which --restore would bring back.",
                     summary->stay_deleted);
        return ATDB_OK;
    }
    atdb_line line = {0};
    atdb_line_text(&line, "file", cli->file);
    atdb_line_text(&line, "format", summary->format);
    atdb_line_number(&line, "records", summary->records);
    atdb_line_number(&line, "added", summary->added);
    atdb_line_number(&line, "replaced", summary->replaced);
    atdb_line_number(&line, "kept", summary->kept);
    atdb_line_number(&line, "deleted", summary->deleted);
    atdb_line_number(&line, "stay_deleted", summary->stay_deleted);
    atdb_line_number(&line, "restored", summary->restored);
    atdb_line_left_out(&line, summary->left_out, summary->n_left_out);
    atdb_line_set(&line, "dry_run", json_boolean(summary->dry_run));
    return atdb_line_print(&line, err);
}

static atdb_status choose_route(atdb_cli *cli, atdb_path *out, atdb_error *err)
{
    const char *const *given = cli->given;
    ATDB_TRY(atdb_path_format(out, err, "/v1/import"));
    ATDB_TRY(atdb_query_add(out, "dry_run", given[ATDB_OPT_DRY_RUN] ? "1" : NULL, err));
    ATDB_TRY(atdb_query_add(out, "trust_plans", given[ATDB_OPT_TRUST_PLANS] ? "1" : NULL, err));
    ATDB_TRY(atdb_query_add(out, "restore", given[ATDB_OPT_RESTORE] ? "1" : NULL, err));
    ATDB_TRY(atdb_query_add(out, "deletions", given[ATDB_OPT_DELETIONS] ? "1" : NULL, err));
    ATDB_TRY(atdb_query_add(out, "format", given[ATDB_OPT_FORMAT], err));
    ATDB_TRY(atdb_query_add(out, "scope", given[ATDB_OPT_SCOPE], err));
    if (!given[ATDB_OPT_DEVICE])
        return ATDB_OK;
    atdb_identifier device;
    ATDB_TRY(atdb_cli_known_device(cli, given[ATDB_OPT_DEVICE], &device, err));
    return atdb_query_add(out, "device", device.text, err);
}

static atdb_status send_file(atdb_cli *cli, FILE **file, Atdb__ImportSummary **out, atdb_error *err)
{
    atdb_path route;
    /* So that the daemon is told the size, and is not held up by a slow writer. */
    ATDB_TRY(atdb_spool_if_stream(file, err));
    ATDB_TRY(choose_route(cli, &route, err));
    const atdb_http_request request = {
        .path = route.text, .upload = *file, .reply_type = &atdb__import_summary__descriptor};
    ATDB_TRY(atdb_cli_call(cli, &cli->arena, request, out, err));
    const atdb_format *format = NULL;
    const bool is_ours =
        atdb_format_find((*out)->format, &format, NULL) == ATDB_OK && !format->is_peers;
    return is_ours && !(*out)->dry_run ? atdb_cli_import_shared(cli, *file, err) : ATDB_OK;
}

static atdb_status import_file(atdb_cli *cli, Atdb__ImportSummary **out, atdb_error *err)
{
    FILE *file = NULL;
    ATDB_TRY(atdb_cli_open_file(cli, &file, err));
    atdb_status status = atdb_cli_connect(cli, err);
    if (status == ATDB_OK && (status = send_file(cli, &file, out, err)) != ATDB_OK)
        atdb_error_prefix(err, "importing %s", atdb_cli_file_name(cli));
    fclose(file);
    return status;
}

static void add_summary(Atdb__ImportSummary *sum, atdb_omissions *omitted,
                        const Atdb__ImportSummary *one)
{
    sum->records += one->records;
    sum->added += one->added;
    sum->replaced += one->replaced;
    sum->kept += one->kept;
    sum->stay_deleted += one->stay_deleted;
    sum->restored += one->restored;
    sum->dry_run = one->dry_run;
    sum->format = one->format;
    sum->unused = one->unused;
    sum->n_unused = one->n_unused;
    for (size_t i = 0; i < one->n_left_out; i++)
        atdb_omit(omitted, one->left_out[i]->count, "%s", one->left_out[i]->what);
}

/* XLA writes each file in a folder called tmp, and then moves it into place. */
static bool is_xla_file(const char *below_folder)
{
    const char *dot = strrchr(below_folder, '.');
    return dot && (strcmp(dot, ".pb") == 0 || strcmp(dot, ".textproto") == 0) &&
           !strstr(below_folder, "/tmp/") && !strstr(below_folder, "/.");
}

/* XLA's per-fusion cache: a file for each entry, at any depth. */
static atdb_status import_folder(atdb_cli *cli, Atdb__ImportSummary *sum, atdb_error *err)
{
    const char *folder = cli->file;
    const size_t length = strlen(folder) - (folder[strlen(folder) - 1] == '/');
    atdb_omissions omitted = {0};
    FTS *walk = fts_open((char *const[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    atdb_status status = walk ? ATDB_OK : atdb_fail_nomem(err);
    for (const FTSENT *entry; status == ATDB_OK && (entry = fts_read(walk));) {
        Atdb__ImportSummary *one = NULL;
        cli->file = entry->fts_path;
        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
            status = atdb_fail(err, ATDB_ERR_IO, "%s: %s", cli->file, strerror(entry->fts_errno));
        else if (entry->fts_info != FTS_F || !is_xla_file(cli->file + length))
            atdb_omit(&omitted, entry->fts_info == FTS_F, "files that are not XLA's entries");
        else if ((status = import_file(cli, &one, err)) == ATDB_OK)
            add_summary(sum, &omitted, one);
    }
    if (walk)
        fts_close(walk);
    cli->file = folder;
    if (status == ATDB_OK && !*sum->format)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "%s has none of XLA's .pb or .textproto files; name other files singly",
                         folder);
    ATDB_TRY(status);
    return atdb_omissions_encode(&cli->arena, &omitted, &sum->left_out, &sum->n_left_out, err);
}

static atdb_status import_operand(atdb_cli *cli, atdb_error *err)
{
    struct stat info;
    Atdb__ImportSummary *summary = &(Atdb__ImportSummary)ATDB__IMPORT_SUMMARY__INIT;
    const bool is_folder = stat(cli->file, &info) == 0 && S_ISDIR(info.st_mode);
    ATDB_TRY(is_folder ? import_folder(cli, summary, err) : import_file(cli, &summary, err));
    return report(cli, summary, err);
}

static atdb_status run(atdb_cli *cli, const atdb_list *list, atdb_error *err)
{
    (void)list;
    size_t from_input = 0;
    for (size_t i = 0; i < cli->word_count; i++)
        from_input += strcmp(cli->words[i], "-") == 0;
    if (!cli->word_count || from_input > 1)
        return atdb_misuse(cli, err, "%s",
                           from_input ? "only one of the files can be standard input"
                                      : "import needs a FILE");
    cli->needs_daemon = true;
    for (size_t i = 0; i < cli->word_count; i++) {
        cli->file = cli->words[i];
        ATDB_TRY(import_operand(cli, err));
    }
    return ATDB_OK;
}

const atdb_command atdb_command_import = {
    .name = "import",
    .summary = "merge a map, or a framework's tuning file, into the daemon's store",
    .details =
        "Merges a map, JSON Lines of records, or a file of TunableOp, XLA or TensorFlow into the\n"
        "daemon's store; the content shows which, and - is standard input. Each whole file is\n"
        "checked first; a bad one changes nothing, and ends the command. --device is for a file\n"
        "that names none: a whole identifier, part of one that the daemon knows or, with --force,\n"
        "any other name. It takes the daemon's Unix socket or a token. A private daemon is\n"
        "started if none is named or running. A folder is taken for XLA's per-fusion cache.\n"
        "Nothing is deleted without --deletions.\n",
    .examples = "  atdb import h100.atdb\n"
                "  atdb import --dry-run theirs.atdb\n"
                "  atdb import --restore --trust-plans backup.atdb\n"
                "  atdb import tunableop_results*.csv --device H100\n",
    .words = " FILE...",
    .options = ATDB_TAKES(DRY_RUN) | ATDB_TAKES(TRUST_PLANS) | ATDB_TAKES(RESTORE) |
               ATDB_TAKES(DELETIONS) | ATDB_TAKES(FORMAT) | ATDB_TAKES(DEVICE) | ATDB_TAKES(SCOPE) |
               ATDB_TAKES(FORCE),
    .changes_records = true,
    .run = run,
};
