/* atdb export: the daemon's records as a file, received in full before any of it is written. */
#include "base/spool.h"
#include "base/text.h"
#include "cli/filter.h"
#include "cli/output/output.h"
#include "cli/overwrite.h"
#include "cli/shared_code.h"
#include "cli/target.h"
#include "formats/maps/format.h"
#include "formats/maps/map_file.h"
#include "formats/tunableop/rows.h"
#include "protobuf/json.h"
#include "protobuf/message.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Validators lead a file, so this much of one will do. */
enum { VALIDATOR_FILE_BYTES = 16 << 20 };

static const char *const xla_texts[] = {".txt",      ".txtpb", ".textproto",
                                        ".prototxt", ".pbtxt", NULL};

/* No report may follow the map there. */
static bool is_standard_output(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

static atdb_status check_map(FILE *spool, uint64_t *records, atdb_error *err)
{
    atdb_map_file map = {0};
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    atdb_record record;
    rewind(spool);
    atdb_status status = atdb_map_read_begin(&map, spool, err);
    for (; status == ATDB_OK; atdb_arena_reset(&arena))
        status = atdb_map_read(&map, &arena, &record, err);
    atdb_arena_free(&arena);
    *records = map.records;
    if (status == ATDB_MISS)
        return ATDB_OK;
    atdb_error_prefix(err, "what the daemon sent");
    return status;
}

static atdb_status deliver(const char *path, FILE *spool, atdb_error *err)
{
    bool to_stdout = is_standard_output(path);
    rewind(spool);
    atdb_status status =
        to_stdout ? atdb_spool_copy(spool, stdout, err) : atdb_spool_publish(spool, path, err);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "writing %s", to_stdout ? "to standard output" : path);
    return status;
}

static bool is_among(const char *suffix, const char *const *suffixes,
                     int (*compare)(const char *, const char *))
{
    while (suffix && *suffixes && compare(suffix, *suffixes) != 0)
        suffixes++;
    return suffix && *suffixes;
}

/* As XLA decides it, by the file's name. */
static const char *encoding_of(const atdb_cli *cli)
{
    if (cli->given[ATDB_OPT_ENCODING])
        return cli->given[ATDB_OPT_ENCODING];
    return is_standard_output(cli->file) || is_among(strrchr(cli->file, '.'), xla_texts, strcmp)
               ? "text"
               : "binary";
}

static atdb_status read_validators(atdb_cli *cli, FILE *file, atdb_validators *out, atdb_error *err)
{
    char *text = NULL;
    size_t line = 0;
    uint8_t *data = atdb_arena_alloc(&cli->arena, VALIDATOR_FILE_BYTES, 1);
    if (!data)
        return atdb_fail_nomem(err);
    size_t size = fread(data, 1, VALIDATOR_FILE_BYTES, file);
    if (ferror(file))
        return atdb_fail(err, ATDB_ERR_IO, "%s", strerror(errno));
    while (!feof(file) && size && data[size - 1] != '\n')
        size--;
    ATDB_TRY(atdb_text_decode((atdb_bytes){data, size}, &text, err));
    atdb_status status = atdb_tunable_rows(text, out, NULL, NULL, &line, err);
    free(text);
    if (status != ATDB_OK)
        atdb_error_prefix(err, "line %zu", line);
    else if (!*out->text)
        return atdb_fail(err, ATDB_ERR_INVALID, "it has no Validator lines");
    return status;
}

static atdb_status add_validators(atdb_cli *cli, atdb_path *route, atdb_error *err)
{
    const char *given = cli->given[ATDB_OPT_VALIDATORS];
    atdb_validators validators = {""};
    FILE *file = given ? fopen(given, "re") : NULL;
    if (given && !file && !strchr(given, '='))
        return atdb_fail(err, ATDB_ERR_IO, "%s: %s", given, strerror(errno));
    if (!file)
        return atdb_query_add(route, "validators", given, err);
    atdb_status status = read_validators(cli, file, &validators, err);
    fclose(file);
    if (status == ATDB_OK)
        return atdb_query_add(route, "validators", validators.text, err);
    atdb_error_prefix(err, "%s", given);
    return status;
}

static atdb_status choose_route(atdb_cli *cli, const atdb_format *format, const char *device,
                                atdb_path *out, atdb_error *err)
{
    const char *const *given = cli->given;
    atdb_phrase workspace =
        atdb_phrase_of("%llu", (unsigned long long)cli->values[ATDB_OPT_WORKSPACE]);
    ATDB_TRY(atdb_path_format(out, err, "/v1/export"));
    ATDB_TRY(atdb_cli_query_filter(cli, out, err));
    ATDB_TRY(atdb_query_add(out, "format", given[ATDB_OPT_FORMAT], err));
    ATDB_TRY(atdb_query_add(out, "scope", given[ATDB_OPT_SCOPE], err));
    ATDB_TRY(atdb_query_add(out, "layout", given[ATDB_OPT_LAYOUT], err));
    ATDB_TRY(atdb_query_add(
        out, "encoding", format == &atdb_format_xla ? encoding_of(cli) : given[ATDB_OPT_ENCODING],
        err));
    ATDB_TRY(
        atdb_query_add(out, "workspace", given[ATDB_OPT_WORKSPACE] ? workspace.text : NULL, err));
    ATDB_TRY(
        atdb_query_add(out, "assume_aligned", given[ATDB_OPT_ASSUME_ALIGNED] ? "1" : NULL, err));
    ATDB_TRY(add_validators(cli, out, err));
    return atdb_query_add(out, "device", device, err);
}

static atdb_status report(const atdb_cli *cli, const atdb_format *format,
                          const Atdb__ExportSummary *summary, uint64_t bytes, atdb_error *err)
{
    bool to_stdout = is_standard_output(cli->file);
    atdb_say_all_left_out(to_stdout ? "standard output" : cli->file, summary->left_out,
                          summary->n_left_out);
    if (to_stdout)
        return ATDB_OK;
    if (!cli->given[ATDB_OPT_JSON]) {
        atdb_say(stdout, "Exported %s to %s (%s).",
                 atdb_phrase_count(summary->records, "record").text, cli->file,
                 atdb_phrase_bytes(bytes).text);
        if (summary->carried)
            atdb_say(stdout, "Bans and aliases that apply to the others make up %" PRIu64 ".",
                     summary->carried);
        return ATDB_OK;
    }
    atdb_line line = {0};
    atdb_line_text(&line, "file", cli->file);
    atdb_line_text(&line, "format", format->name);
    atdb_line_number(&line, "records", summary->records);
    atdb_line_number(&line, "carried", summary->carried);
    atdb_line_number(&line, "bytes", bytes);
    atdb_line_left_out(&line, summary->left_out, summary->n_left_out);
    return atdb_line_print(&line, err);
}

typedef struct exporting {
    const atdb_format *format;
    atdb_shared_code shared;
    const char *device; /* NULL for all */
    FILE *spool;
    Atdb__ExportSummary *summary;
} exporting;

static atdb_status choose_device(atdb_cli *cli, exporting *e, atdb_error *err)
{
    Atdb__DeviceList *held = NULL;
    const Atdb__DeviceSummary *only = NULL;
    if (!cli->given[ATDB_OPT_DEVICE])
        return ATDB_OK;
    ATDB_TRY(atdb_shared_code_survey(cli, &e->shared, &held, err));
    ATDB_TRY(atdb_target_held_device(cli->given[ATDB_OPT_DEVICE], held, &only, err));
    e->device = only->device;
    return ATDB_OK;
}

/* ATDB_MISS if the daemon has nothing that passes the filter. */
static atdb_status download(atdb_cli *cli, exporting *e, atdb_error *err)
{
    const char *header = NULL;
    atdb_path path;
    ATDB_TRY(choose_route(cli, e->format, e->device, &path, err));
    ATDB_TRY(atdb_spool_open(&e->spool, err));
    const atdb_http_request request = {.path = path.text, .download = e->spool, .summary = &header};
    ATDB_TRY(atdb_cli_call(cli, &cli->arena, request, NULL, err));
    if (fflush(e->spool) != 0)
        return atdb_fail(err, ATDB_ERR_IO, "saving the reply: %s", strerror(errno));
    if (!header && e->format != &atdb_format_map) /* which has its own digest */
        return atdb_fail(err, ATDB_ERR_DAMAGED, "the reply has no Atdb-Summary header");
    ATDB_TRY(atdb_json_parse(&cli->arena, &atdb__export_summary__descriptor,
                             atdb_bytes_of(header ? header : "{}"), &e->summary, err));
    return e->format == &atdb_format_map ? check_map(e->spool, &e->summary->records, err) : ATDB_OK;
}

/* The daemon gives no summary if it has nothing, and has then said so in `err`. */
static atdb_status add_shared_code(atdb_cli *cli, exporting *e, atdb_error *err)
{
    const bool daemon_had_none = !e->summary;
    if (daemon_had_none &&
        !(e->summary = atdb_message_new(&cli->arena, &atdb__export_summary__descriptor)))
        return atdb_fail_nomem(err);
    if (!e->summary->records)
        atdb_spool_close(&e->spool);
    ATDB_TRY(atdb_shared_code_add_to_export(&e->shared, e->device, e->format, &e->spool,
                                            &e->summary->records, err));
    return daemon_had_none && !e->summary->records ? ATDB_MISS : ATDB_OK;
}

static atdb_status export_to_file(atdb_cli *cli, exporting *e, atdb_error *err)
{
    atdb_filter filter;
    ATDB_TRY(atdb_cli_filter(cli, &filter, err));
    if (!e->format->is_peers)
        ATDB_TRY(atdb_shared_code_open(cli, &filter, &e->shared, err));
    ATDB_TRY(choose_device(cli, e, err));
    atdb_status status = download(cli, e, err);
    if (e->shared.catalogue.count && (status == ATDB_OK || status == ATDB_MISS))
        status = add_shared_code(cli, e, err);
    ATDB_TRY(status);
    const uint64_t bytes = (uint64_t)ftello(e->spool);
    if (!cli->given[ATDB_OPT_OVERWRITE] && !is_standard_output(cli->file))
        ATDB_TRY(atdb_overwrite_check(cli->file, e->spool, e->format, err));
    ATDB_TRY(deliver(cli->file, e->spool, err));
    return report(cli, e->format, e->summary, bytes, err);
}

/* Such a name most likely lacks its --format. */
static atdb_status check_name_suits_a_map(const char *path, atdb_error *err)
{
    static const char *const others[] = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".pb", NULL};
    const char *dot = strrchr(path, '.');
    if (is_among(dot, others, strcasecmp) || is_among(dot, xla_texts, strcasecmp))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "a map is not a %s file; name it .atdb, or say which --format you want",
                         dot);
    return ATDB_OK;
}

static atdb_status run(atdb_cli *cli, const atdb_list *list, atdb_error *err)
{
    (void)list;
    const atdb_format *format = &atdb_format_map;
    if (cli->given[ATDB_OPT_FORMAT])
        ATDB_TRY(atdb_format_find(cli->given[ATDB_OPT_FORMAT], &format, err));
    else
        ATDB_TRY(check_name_suits_a_map(cli->file, err));
    bool binary = format == &atdb_format_map || format == &atdb_format_tensorflow ||
                  (format == &atdb_format_xla && strcasecmp(encoding_of(cli), "binary") == 0);
    if (binary && is_standard_output(cli->file) && isatty(STDOUT_FILENO))
        return atdb_misuse(cli, err, "a map is binary; redirect it, or name a file");
    exporting e = {.format = format};
    const atdb_status status = export_to_file(cli, &e, err);
    atdb_spool_close(&e.spool);
    atdb_shared_code_close(cli, &e.shared);
    return status;
}

const atdb_command atdb_command_export = {
    .name = "export",
    .summary = "save the daemon's records as a map, or in a framework's format",
    .details =
        "Saves the daemon's records as a map, or in another --format, and says what that had\n"
        "to leave out; - is standard output. The file is put together in $TMPDIR first, so\n"
        "after a failure FILE is as it was. One that is of another kind, or holds records that\n"
        "the export lacks, is replaced only with --overwrite.\n",
    .examples =
        "  atdb export h100.atdb --device H100\n"
        "  atdb export - | ssh other-host atdb import -\n"
        "  atdb export merged.textproto --format xla\n"
        "  atdb export tuned0.csv --format tunableop --validators job0.csv --workspace 1MiB\n",
    .operands = ATDB_ONE_FILE,
    .options = ATDB_FILTER_OPTIONS | ATDB_TAKES(FORMAT) | ATDB_TAKES(SCOPE) | ATDB_TAKES(LAYOUT) |
               ATDB_TAKES(ENCODING) | ATDB_TAKES(VALIDATORS) | ATDB_TAKES(WORKSPACE) |
               ATDB_TAKES(ASSUME_ALIGNED) | ATDB_TAKES(OVERWRITE),
    .run = run,
};
