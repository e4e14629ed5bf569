#include "cli/manage.h"
#include "cli/shared_code.h"

#include <string.h>
#include <unistd.h>

atdb_status atdb_cli_check_hash(atdb_cli *cli, const char *word, atdb_error *err)
{
    atdb_hash hash;
    if (atdb_hash_parse(word, &hash, NULL) != ATDB_OK)
        return atdb_misuse(cli, err, "'%.200s' is not a hash, which is 32 hexadecimal digits",
                           word);
    return ATDB_OK;
}

bool atdb_word_is_meant_as_hash(const char *word)
{
    atdb_hash hash;
    return atdb_hash_parse(word, &hash, NULL) == ATDB_OK ||
           (!word[strspn(word, "0123456789abcdefABCDEF")] && access(word, F_OK) != 0);
}

atdb_status atdb_cli_read_subjects(atdb_cli *cli, atdb_list *list, atdb_error *err)
{
    if (cli->word_count == 1 && !atdb_word_is_meant_as_hash(cli->words[0]))
        cli->file = cli->words[0];
    if (cli->word_count && !cli->file && cli->has_problem)
        return atdb_misuse(cli, err, "give hashes or a problem's flags, not both");
    if (cli->file || cli->has_problem)
        return atdb_cli_read_problems(cli, list, err);
    for (size_t i = 0; i < cli->word_count; i++)
        ATDB_TRY(atdb_cli_check_hash(cli, cli->words[i], err));
    return ATDB_OK;
}

static atdb_status find_device(const atdb_cli *cli, const char *text, const Atdb__DeviceList *held,
                               atdb_identifier *out, atdb_error *err)
{
    const Atdb__DeviceSummary *only = NULL;
    atdb_device parsed;
    ATDB_TRY(atdb_target_named_device(text, held, out, err));
    if (atdb_identifier_parse(out->text, &parsed) || cli->given[ATDB_OPT_FORCE])
        return ATDB_OK;
    return atdb_target_held_device(text, held, &only, err);
}

/* The shared folder is slow to read, so it is asked only about a device that the daemon lacks. */
atdb_status atdb_cli_known_device(atdb_cli *cli, const char *text, atdb_identifier *out,
                                  atdb_error *err)
{
    Atdb__DeviceList *held = NULL;
    ATDB_TRY(atdb_target_survey(cli, &held, err));
    atdb_status status = find_device(cli, text, held, out, err);
    if (status != ATDB_MISS || !cli->given[ATDB_OPT_SHARED_DIR])
        return status;
    atdb_shared_code code;
    if ((status = atdb_shared_code_open(cli, &(atdb_filter){0}, &code, err)) == ATDB_OK)
        status = atdb_shared_code_survey(cli, &code, &held, err);
    atdb_shared_code_close(cli, &code);
    return status == ATDB_OK ? find_device(cli, text, held, out, err) : status;
}

atdb_status atdb_cli_explain(atdb_cli *cli, atdb_arena *arena, Atdb__ExplainRequest request,
                             Atdb__Explanation **out, atdb_error *err)
{
    atdb_identifier device;
    if (!*request.device && cli->given[ATDB_OPT_DEVICE]) {
        ATDB_TRY(atdb_cli_known_device(cli, cli->given[ATDB_OPT_DEVICE], &device, err));
        request.device = device.text;
    }
    const atdb_http_request call = {
        .path = "/v1/explain", .body = &request.base, .reply_type = &atdb__explanation__descriptor};
    atdb_status status = atdb_cli_call(cli, arena, call, out, err);
    if (status == ATDB_MISS && *request.hash && cli->given[ATDB_OPT_SHARED_DIR] &&
        (status = atdb_shared_code_lend_plan(cli, request.hash, err)) == ATDB_OK)
        status = atdb_cli_call(cli, arena, call, out, err);
    ATDB_TRY(status);
    const Atdb__Explanation *e = *out;
    if (!e->key || !e->key->problem || !e->answer ||
        (e->record && !atdb_list_item_is_whole(e->record)) ||
        (e->nearest && !atdb_list_item_is_whole(e->nearest)))
        return atdb_fail(err, ATDB_ERR_DAMAGED, "the daemon's explanation is incomplete");
    return ATDB_OK;
}

atdb_status atdb_cli_query_versions(atdb_cli *cli, atdb_option_id flag, atdb_path *route,
                                    atdb_error *err)
{
    atdb_versions checked;
    atdb_error cause;
    const char *name = atdb_options[flag].name;
    if (!cli->given[flag])
        return atdb_misuse(cli, err, "--%s is needed, with library versions", name);
    if (atdb_versions_parse(cli->given[flag], &checked, &cause) != ATDB_OK)
        return atdb_misuse(cli, err, "--%s: %s", name, cause.message);
    return atdb_query_add(route, name, cli->given[flag], err);
}

atdb_line atdb_line_of_change(const Atdb__RuleChange *change, bool lifted)
{
    atdb_line line = {0};
    if (atdb_list_item_is_whole(change->rule))
        line = atdb_line_of_record(change->rule);
    atdb_line_set(&line, "lifted", json_boolean(lifted));
    atdb_line_set(&line, "changed", json_boolean(change->changed));
    atdb_line_set(&line, "dry_run", json_boolean(change->dry_run));
    return line;
}

atdb_status atdb_cli_change(atdb_cli *cli, atdb_path route, const ProtobufCMessage *body,
                            const ProtobufCMessageDescriptor *reply_type, void *reply,
                            atdb_error *err)
{
    ATDB_TRY(atdb_query_add(&route, "dry_run", cli->given[ATDB_OPT_DRY_RUN] ? "1" : NULL, err));
    const atdb_http_request request = {.path = route.text, .body = body, .reply_type = reply_type};
    return atdb_cli_call(cli, &cli->arena, request, reply, err);
}

atdb_status atdb_cli_each_device(const atdb_cli *cli, const Atdb__DeviceList *held,
                                 atdb_device_visitor *visit, void *context, atdb_error *err)
{
    const Atdb__DeviceSummary *only = NULL;
    if (cli->given[ATDB_OPT_DEVICE])
        ATDB_TRY(atdb_target_held_device(cli->given[ATDB_OPT_DEVICE], held, &only, err));
    for (size_t i = 0; i < held->n_devices; i++)
        if (!only || only == held->devices[i])
            ATDB_TRY(visit(held->devices[i], context, err));
    return ATDB_OK;
}

atdb_status atdb_cli_each_page(atdb_cli *cli, const char *device, const atdb_path *tail,
                               const ProtobufCMessageDescriptor *type, atdb_page_visitor *visit,
                               void *context, atdb_error *err)
{
    const char *segment = atdb_http_escape(&cli->arena, device);
    const char *next = NULL;
    atdb_arena arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES);
    atdb_status status = segment ? ATDB_OK : atdb_fail_nomem(err);
    while (status == ATDB_OK && (!next || *next) && !ferror(stdout)) {
        atdb_path route;
        void *page = NULL;
        status = atdb_path_format(&route, err, "/v1/devices/%s/%s", segment, tail->text);
        if (status == ATDB_OK)
            status = atdb_query_add(&route, "after", next, err);
        atdb_arena_reset(&arena);
        const atdb_http_request request = {.path = route.text, .reply_type = type};
        if (status == ATDB_OK)
            status = atdb_cli_call(cli, &arena, request, &page, err);
        if (status == ATDB_OK)
            status = visit(page, &next, context, err);
    }
    atdb_arena_free(&arena);
    return status;
}
