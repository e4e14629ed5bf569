#include "cli/output/records.h"

#include "protobuf/json.h"
#include "record/plan_block.h"

#include <string.h>

atdb_line atdb_line_of_subject(const char *device, const char *hash, const Atdb__Problem *problem,
                               const Atdb__Versions *versions)
{
    atdb_line line = {0};
    atdb_list_item item = {.name = "", .count = 1};
    atdb_line_text(&line, "device", device);
    atdb_line_text(&line, "hash", hash);
    atdb_line_text(&line, "kind", atdb_name_of(&atdb_kind_names, problem->kind_case));
    atdb_line_versions(&line, atdb_versions_decode(versions));
    if (problem->kind_case == ATDB__PROBLEM__KIND_PLAN) {
        atdb_line_text(&line, "recipe", atdb_phrase_engine(problem->plan).text);
        if (atdb_is_plan_block(problem))
            atdb_line_text(&line, "block", atdb_phrase_subject(problem, NULL).text);
    } else if (problem->kind_case == ATDB__PROBLEM__KIND_FOREIGN) {
        atdb_line_text(&line, "format", problem->foreign->format);
        atdb_line_text(&line, "scope", problem->foreign->scope);
        atdb_line_text(&line, "layout", problem->foreign->layout);
        atdb_line_text(&line, "key_preview", atdb_phrase_foreign_key(problem->foreign).text);
    } else if (problem->kind_case == ATDB__PROBLEM__KIND_ARTIFACT) {
        atdb_line_text(&line, "cache", problem->artifact->cache);
        atdb_line_text(&line, "name", problem->artifact->name);
        atdb_line_text(&line, "writer", problem->artifact->writer);
    } else if (problem->kind_case == ATDB__PROBLEM__KIND_DENY) {
        atdb_line_text(&line, "recipe", atdb_phrase_recipe(problem->deny->recipe).text);
        atdb_line_set(&line, "whole", json_boolean(problem->deny->whole));
    } else if (atdb_problem_decode(problem, &item.problem, NULL) == ATDB_OK) {
        atdb_line_set(&line, "problem", atdb_list_item_json(&item));
    }
    return line;
}

static void add_result(atdb_line *line, const Atdb__Record *record)
{
    const Atdb__Candidate *pick = record->result->default_pick;
    const atdb_candidate winner = atdb_candidate_decode(atdb_record_winner(record));
    atdb_line_times(line, pick ? pick->time_ns : 0, winner.time_ns);
    if (winner.time_ns)
        atdb_line_candidate(line, &winner);
}

atdb_line atdb_line_of_record(const Atdb__ListedRecord *listed)
{
    const Atdb__Record *record = listed->record;
    atdb_line line = atdb_line_of_subject(record->device, listed->hash, record->key->problem,
                                          record->key->versions);
    atdb_line_text(&line, "kind", listed->kind);
    if (record->body_case == ATDB__RECORD__BODY_RESULT)
        add_result(&line, record);
    else if (record->body_case == ATDB__RECORD__BODY_RANGE)
        atdb_line_times(&line, atdb_record_times(record).default_ns,
                        atdb_record_times(record).best_ns);
    else if (record->body_case == ATDB__RECORD__BODY_ATTENTION)
        atdb_line_text(&line, "attention", atdb_phrase_subject(record->key->problem, record).text);
    else if (record->body_case == ATDB__RECORD__BODY_PLAN)
        atdb_line_number(&line, "bytes",
                         atdb_is_plan_block(record->key->problem)
                             ? protobuf_c_message_get_packed_size(&record->plan->base)
                             : record->plan->json.len);
    else if (record->body_case == ATDB__RECORD__BODY_ARTIFACT)
        atdb_line_number(&line, "bytes", record->artifact->bytes);
    else if (record->body_case == ATDB__RECORD__BODY_FOREIGN)
        atdb_line_number(&line, "bytes",
                         record->foreign->value.len + strlen(record->foreign->text));
    else if (record->body_case == ATDB__RECORD__BODY_DENY)
        atdb_line_text(&line, "reason", record->deny->reason);
    else if (record->body_case == ATDB__RECORD__BODY_ALIAS)
        atdb_line_text(&line, "alias_of", record->alias->device);
    if (listed->banned)
        atdb_line_set(&line, "banned", json_true());
    atdb_line_number(&line, "generation", record->generation);
    if (record->origin) {
        atdb_line_number(&line, "measured_unix_ms", record->origin->unix_ms);
        atdb_line_text(&line, "host", record->origin->host);
        atdb_line_text(&line, "gpu", record->origin->gpu_uuid);
    }
    return line;
}

bool atdb_list_item_is_whole(const Atdb__ListedRecord *listed)
{
    return listed && listed->record && listed->record->key && listed->record->key->problem;
}
