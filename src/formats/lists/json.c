/* Problem lists as JSON Lines. Objects that span lines, and arrays of objects, are read as well. */
#include "formats/lists/list.h"

#include "base/text.h"
#include "formats/json_stream.h"
#include "problem/problem.h"
#include "protobuf/json.h"
#include "protobuf/wire.h"
#include "record/convert.h"

#include <string.h>

enum { API_ARENA_BYTES = 1 << 20 };

/* The texts of one object's values. */
typedef struct values {
    atdb_problem_text draft;
    char texts[ATDB_MAX_LIST_COLUMNS][ATDB_MAX_NAME_BYTES + 1];
} values;

static atdb_status take_value(values *v, const char *key, const json_t *value, atdb_error *err)
{
    const atdb_column *field = atdb_column_find(key);
    if (!field && atdb_column_is_remark(key))
        return ATDB_OK;
    if (!field)
        return atdb_fail(
            err, ATDB_ERR_INVALID,
            "'%.64s' is not a field of a problem, which `atdb problems --help` lists; to have it "
            "ignored, call it 'note'",
            key);
    size_t index = (size_t)(field - atdb_columns);
    char *text = v->texts[index];
    const size_t size = sizeof v->texts[index];
    if (v->draft.values[index])
        return atdb_fail(err, ATDB_ERR_INVALID, "%s is given twice", field->name);
    if (json_is_object(value) || json_is_array(value))
        return atdb_fail(err, ATDB_ERR_INVALID, "%s must be a single value", field->name);
    if (json_string_length(value) >= size)
        return atdb_fail(err, ATDB_ERR_LIMIT, "%s has %zu bytes; the limit is %d", field->name,
                         json_string_length(value), ATDB_MAX_NAME_BYTES);
    if (json_is_integer(value))
        snprintf(text, size, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        snprintf(text, size, "%.15g", json_real_value(value));
    else if (json_is_boolean(value))
        snprintf(text, size, "%s", json_is_true(value) ? "true" : "false");
    else
        snprintf(text, size, "%s", json_is_string(value) ? json_string_value(value) : "");
    v->draft.values[index] = atdb_text_trim(text);
    return ATDB_OK;
}

/* {"gemm": {...}}, {"conv": {...}} or {"range": {...}}, as the HTTP routes take it. */
static atdb_status add_api_problem(const json_t *object, atdb_list *list, atdb_error *err)
{
    ATDB_TRY(atdb_list_refuse_defaults(list, err));
    atdb_arena arena = ATDB_ARENA(API_ARENA_BYTES);
    Atdb__Problem *message = NULL;
    atdb_list_item item = {.name = "", .count = 1};
    atdb_status status =
        atdb_json_decode(&arena, &atdb__problem__descriptor, object, &message, err);
    if (status == ATDB_OK)
        status = atdb_problem_decode(message, &item.problem, err);
    atdb_arena_free(&arena);
    return status == ATDB_OK ? atdb_list_add(list, &item, err) : status;
}

/* A line of `atdb list --json` about a plan, a ban or the like. */
static bool is_other_record(const json_t *object)
{
    uint32_t kind = 0;
    const char *name = json_string_value(json_object_get(object, "kind"));
    return name && json_object_get(object, "hash") &&
           atdb_name_parse(&atdb_kind_names, name, "", &kind, NULL) == ATDB_OK &&
           !atdb_kind_is_problem(kind);
}

static atdb_status add_object(void *list, json_t *object, atdb_error *err)
{
    if (!json_is_object(object))
        return atdb_fail(err, ATDB_ERR_INVALID, "a problem must be a JSON object");
    if (json_object_get(json_object_get(object, "key"), "problem"))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "it is a map's record, not a problem; give the file to `atdb import`");
    if (json_is_object(json_object_get(object, "problem"))) /* as in atdb's other output */
        object = json_object_get(object, "problem");
    else if (is_other_record(object))
        return ATDB_OK;
    if (json_object_get(object, "gemm") || json_object_get(object, "conv") ||
        json_object_get(object, "range"))
        return add_api_problem(object, list, err);
    values v;
    v.draft = (atdb_problem_text){0};
    for (void *it = json_object_iter(object); it; it = json_object_iter_next(object, it))
        ATDB_TRY(take_value(&v, json_object_iter_key(it), json_object_iter_value(it), err));
    return atdb_list_add_text(list, v.draft, err);
}

static atdb_status read_json(const char *text, atdb_list *list, size_t *line, atdb_error *err)
{
    return atdb_json_stream(atdb_bytes_of(text), add_object, list, line, err);
}

const atdb_list_format atdb_list_format_json = {atdb_json_stream_recognises, read_json};

json_t *atdb_list_item_json(const atdb_list_item *item)
{
    json_t *object = json_object();
    for (size_t i = 0; object && i < atdb_column_count; i++) {
        atdb_cell cell = atdb_column_cell(&atdb_columns[i], item);
        if (cell.type == ATDB_CELL_EMPTY)
            continue;
        json_t *value = cell.type == ATDB_CELL_WORD   ? atdb_json_string(cell.word)
                        : cell.type == ATDB_CELL_SPAN ? json_string(cell.span.text)
                        : cell.type == ATDB_CELL_FLAG ? json_boolean(cell.number)
                                                      : json_integer(cell.number);
        if (json_object_set_new(object, atdb_columns[i].name, value) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}
