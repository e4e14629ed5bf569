#include "formats/tunableop/rows.h"

#include "base/text.h"
#include "formats/csv_rows.h"
#include "formats/tunableop/names.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Refuses a key that is already there with another value. */
static atdb_status add_validator(atdb_validators *set, const char *key, const char *value,
                                 atdb_error *err)
{
    char held[sizeof set->text];
    if (!*key || strpbrk(key, ",=\n\"") || strpbrk(value, ",\n\""))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "the validator '%.64s' is not a key and a value without commas or quotes",
                         key);
    if (atdb_validators_get(set, key, held, sizeof held))
        return strcmp(held, value) == 0
                   ? ATDB_OK
                   : atdb_fail(
                         err, ATDB_ERR_INVALID,
                         "%.64s is both '%.64s' and '%.64s'; were the files of two jobs joined?",
                         key, held, value);
    const char *at = set->text;
    while (*at && atdb_bytes_compare((atdb_bytes){(const uint8_t *)at, strcspn(at, "=")},
                                     atdb_bytes_of(key)) < 0) {
        at += strcspn(at, ",");
        at += *at == ',';
    }
    int length = snprintf(held, sizeof held, "%.*s%s%s=%s%s%s", (int)(at - set->text), set->text,
                          !*at && *set->text ? "," : "", key, value, *at ? "," : "", at);
    if (length > ATDB_MAX_SCOPE_BYTES)
        return atdb_fail(err, ATDB_ERR_LIMIT, "the validators are longer than %d bytes",
                         ATDB_MAX_SCOPE_BYTES);
    memcpy(set->text, held, sizeof held);
    return ATDB_OK;
}

atdb_status atdb_validators_parse(const char *text, atdb_validators *out, atdb_error *err)
{
    atdb_validators copy;
    if (snprintf(copy.text, sizeof copy.text, "%s", text) > ATDB_MAX_SCOPE_BYTES)
        return atdb_fail(err, ATDB_ERR_LIMIT, "the validators are past the limit of %d bytes",
                         ATDB_MAX_SCOPE_BYTES);
    *out->text = '\0';
    for (char *rest = copy.text; rest;) {
        char *value = strsep(&rest, ",");
        char *key = atdb_text_trim(strsep(&value, "="));
        if (!value)
            return atdb_fail(err, ATDB_ERR_INVALID, "the validator '%.64s' is not KEY=VALUE", key);
        ATDB_TRY(add_validator(out, key, atdb_text_trim(value), err));
    }
    return ATDB_OK;
}

bool atdb_validators_get(const atdb_validators *set, const char *key, char *value, size_t size)
{
    size_t length = strlen(key);
    *value = '\0';
    for (const char *at = set->text; *at; at += *at == ',') {
        size_t term = strcspn(at, ",");
        if (strncmp(at, key, length) == 0 && at[length] == '=') {
            snprintf(value, size, "%.*s", (int)(term - length - 1), at + length + 1);
            return true;
        }
        at += term;
    }
    return false;
}

void atdb_validators_write(const char *text, FILE *file)
{
    for (const char *at = text; *at; at += *at == ',') {
        int key = (int)strcspn(at, "=,");
        const char *value = at + key + (at[key] == '=');
        fprintf(file, "Validator,%.*s,%.*s\n", key, at, (int)strcspn(value, ","), value);
        at += strcspn(at, ",");
    }
}

static bool is_validator(const atdb_csv_row *row)
{
    return strcasecmp(row->cells[0], "Validator") == 0 && row->filled > 1;
}

static bool is_operation(const atdb_csv_row *row)
{
    const char *first = row->cells[0];
    return strcasestr(first, "TunableOp_") && !strpbrk(first, " .#" ATDB_CSV_DELIMITERS);
}

/* Such a row is no title, whatever has become of its operation's name. */
static bool has_sizes(const atdb_csv_row *row)
{
    const char *params = row->filled > 1 ? row->cells[1] : "";
    return strspn(params, "ntNT") == 2 && params[2] == '_';
}

/* A spreadsheet may have put empty columns anywhere. */
static atdb_csv_row without_gaps(const atdb_csv_row *row)
{
    atdb_csv_row close = {.cells = {""}, .source = row->source, .ended = row->ended};
    for (size_t i = 0; i < row->filled; i++)
        if (*row->cells[i])
            close.cells[close.filled++] = row->cells[i];
    return close;
}

/* Whether only TunableOp writes such a row. One of our own lists may name its problems after
 * TunableOp's operations, but has a size or a flag in the next cell. */
static bool is_tunableops(const atdb_csv_row *given)
{
    const atdb_csv_row row = without_gaps(given);
    return is_validator(&row) ||
           (is_operation(&row) && row.filled > 1 && strchr(row.cells[1], '_'));
}

bool atdb_tunable_recognises(const char *text)
{
    return atdb_csv_find_delimiter(text, is_tunableops) != 0;
}

typedef struct reader {
    atdb_validators *validators;
    atdb_tunable_visitor *visit;
    void *context;
    bool validated, begun; /* a validator has been seen, and an operation has */
    size_t fewest_cells;   /* of the rows so far; 0 before the first */
    atdb_builder line;
} reader;

/* PyTorch reads the time with strtod(), so a spreadsheet's decimal comma must go. */
static atdb_status put_time(const char *cell, atdb_builder *line, atdb_error *err)
{
    char text[64];
    char *end = NULL;
    snprintf(text, sizeof text, "%s", cell);
    char *comma = strchr(text, ',');
    if (comma)
        *comma = '.';
    (void)strtod(text, &end);
    if (*end || strlen(text) != strlen(cell))
        return atdb_fail(err, ATDB_ERR_INVALID, "the time is '%.64s'; it must be milliseconds",
                         cell);
    atdb_put_text(line, text);
    return ATDB_OK;
}

/* The BLAS log has commas and spaces of its own, so it is taken from the line as it stands. */
static void put_blas_log(const atdb_csv_row *row, size_t first, atdb_builder *line)
{
    size_t length = strcspn(row->source, "\n");
    const char *log =
        memmem(row->source, length, "," ATDB_TUNABLE_BLAS_LOG, strlen("," ATDB_TUNABLE_BLAS_LOG));
    if (log) {
        length -= (size_t)(log - row->source);
        while (strchr(", \t", log[length - 1]))
            length--;
        atdb_put(line, log, length);
    }
    for (size_t i = first; !log && i < row->filled; i++) {
        atdb_put_text(line, i == first ? "," : ", ");
        atdb_put_text(line, row->cells[i]);
    }
}

/* A number here is most likely a time out of place. But PyTorch 2.2 wrote a solution as its index.
 * Another delimiter marks a row from another file, and would mislead the reader of our export. So
 * would a control character, by which that might begin as a zip file does. */
static bool is_name(const char *cell, bool may_be_index)
{
    for (const char *at = cell; *at; at++)
        if (iscntrl((unsigned char)*at))
            return false;
    if (may_be_index && !cell[strspn(cell, "0123456789")])
        return true;
    return !strpbrk(cell, ATDB_CSV_DELIMITERS) && !strchr("0123456789", *cell);
}

static atdb_status put_line(const atdb_csv_row *row, size_t cells, atdb_builder *line,
                            atdb_error *err)
{
    line->size = 0;
    for (size_t i = 0; i < cells; i++) {
        const char *cell = row->cells[i];
        atdb_put_text(line, i ? "," : "");
        if (i == 3)
            ATDB_TRY(put_time(cell, line, err));
        else if (i < 3 && !is_name(cell, i == 2))
            return atdb_fail(err, ATDB_ERR_INVALID, "cell %zu is '%.64s'; it must be a name", i + 1,
                             cell);
        else
            atdb_put_text(line, cell);
    }
    put_blas_log(row, cells, line);
    atdb_put(line, "", 1);
    if (line->failed)
        return atdb_fail_nomem(err);
    const char *unfit = strpbrk((char *)line->data, "\n\"");
    if (unfit) /* PyTorch has no quoting, so the line could not be written to read the same */
        return atdb_fail(err, ATDB_ERR_INVALID, "a cell has a %s in it",
                         *unfit == '"' ? "quotation mark" : "line end");
    return ATDB_OK;
}

/* The last number is ldc, which is less than m once it loses a digit. */
static bool sizes_are_cut(const atdb_csv_row *row)
{
    atdb_problem problem;
    atdb_status status = atdb_tunable_gemm_parse(row->cells[0], row->cells[1], &problem, NULL);
    return status == ATDB_ERR_INVALID ||
           (status != ATDB_OK && problem.gemm.ldc && problem.gemm.ldc < problem.gemm.m);
}

static atdb_status read_row(void *context, const atdb_csv_row *given, atdb_error *err)
{
    reader *r = context;
    const atdb_csv_row close = without_gaps(given);
    const atdb_csv_row *row = &close;
    r->begun |= is_operation(row) || has_sizes(row);
    bool is_title =
        !r->begun && !is_validator(row) && (!r->validated || row->filled == 1) && row->ended;
    r->validated |= is_validator(row);
    if (is_title || *row->cells[0] == '#')
        return ATDB_OK;
    if (is_validator(row) && row->filled > 3)
        return atdb_fail(err, ATDB_ERR_INVALID, "a validator has one key and one value");
    if (is_validator(row))
        return r->validators ? add_validator(r->validators, row->cells[1],
                                             row->filled > 2 ? row->cells[2] : "", err)
                             : ATDB_OK;
    size_t cells = 0;
    while (cells < row->filled &&
           strncmp(row->cells[cells], ATDB_TUNABLE_BLAS_LOG, strlen(ATDB_TUNABLE_BLAS_LOG)) != 0)
        cells++;
    if (!row->ended && (cells < r->fewest_cells || (cells == 2 && sizes_are_cut(row))))
        return atdb_fail(err, ATDB_ERR_INVALID, "the file ends inside a row; was it cut off?");
    if (cells < 2)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "'%.64s' is neither a validator nor an operation and its sizes",
                         row->cells[0]);
    r->fewest_cells = r->fewest_cells && r->fewest_cells < cells ? r->fewest_cells : cells;
    ATDB_TRY(put_line(row, cells, &r->line, err));
    const atdb_tunable_row found = {row->cells[0], row->cells[1], cells > 2 ? row->cells[2] : "",
                                    (char *)r->line.data};
    return r->visit ? r->visit(r->context, &found, err) : ATDB_OK;
}

atdb_status atdb_tunable_rows(const char *text, atdb_validators *validators,
                              atdb_tunable_visitor *visit, void *context, size_t *line,
                              atdb_error *err)
{
    char delimiter = atdb_csv_find_delimiter(text, is_tunableops);
    *line = 1;
    if (!delimiter)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "found neither a Validator line nor one of TunableOp's operations");
    reader r = {.validators = validators, .visit = visit, .context = context};
    atdb_status status = atdb_csv_rows(text, delimiter, read_row, &r, line, err);
    free(r.line.data);
    return status;
}
