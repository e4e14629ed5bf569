/* Problem lists as CSV with a header, or as a Markdown table. The header shows the delimiter;
 * titles may stand above it, and another header may follow, as when two files are joined. */
#include "formats/lists/list.h"

#include "base/number.h"
#include "formats/csv_rows.h"

#include <csv.h>
#include <ctype.h>
#include <string.h>

/* Every problem needs four fields, so a row with fewer of their names is not taken for a header. */
enum { LEAST_NAMES = 3 };

typedef struct table {
    atdb_list *list;
    bool decimal_comma;
    bool fenced;  /* the header starts with a bar, as in Markdown, so other lines are prose */
    size_t width; /* of the header; 0 above the first */
    const atdb_column *columns[ATDB_MAX_COLUMNS];
    bool remarks[ATDB_MAX_COLUMNS];
} table;

/* A spreadsheet runs a cell that begins so, unless an apostrophe leads. */
static bool looks_like_formula(const char *text)
{
    text += strspn(text, "'");
    return *text && strchr("=+-@", *text);
}

/* NumPy writes a header as a comment. */
static const char *heading(const atdb_csv_row *row, size_t column)
{
    return row->cells[column] + (column == 0 && *row->cells[0] == '#');
}

static size_t count_numbers(const atdb_csv_row *row)
{
    size_t numbers = 0;
    int64_t unused = 0;
    for (size_t i = 0; i < row->filled; i++)
        numbers += isdigit((unsigned char)*row->cells[i]) &&
                   atdb_number_parse(row->cells[i], false, "", &unused, NULL) == ATDB_OK;
    return numbers;
}

/* The values N and T are names of fields too, so a row with sizes in it is never a header. */
static bool is_header(const atdb_csv_row *row)
{
    size_t names = 0;
    if (count_numbers(row) > 1)
        return false;
    for (size_t i = 0; i < row->filled; i++)
        names += atdb_column_find(heading(row, i)) != NULL;
    return *row->cells[0] == '#' ? names >= LEAST_NAMES && names == row->filled
                                 : names >= LEAST_NAMES;
}

static bool starts_with_bar(const atdb_csv_row *row)
{
    return row->source[strspn(row->source, " \t")] == '|';
}

/* The line under a Markdown table's header, such as |---:|:--|. */
static bool is_rule(const atdb_csv_row *row)
{
    const size_t length = strcspn(row->source, "\n");
    return strspn(row->source, "|-: \t") == length && memchr(row->source, '|', length);
}

static atdb_status read_header(table *t, const atdb_csv_row *row, atdb_error *err)
{
    t->width = row->filled;
    t->fenced = starts_with_bar(row);
    for (size_t i = 0; i < row->filled; i++) {
        const char *name = heading(row, i);
        bool row_numbers = i == 0 && (!*name || strcmp(name, "Unnamed: 0") == 0); /* from pandas */
        t->columns[i] = atdb_column_find(name);
        t->remarks[i] = row_numbers || atdb_column_is_remark(name);
        if (*name && !t->columns[i] && !t->remarks[i])
            return atdb_fail(
                err, ATDB_ERR_INVALID,
                "the column '%.64s' is not a field of a problem, which `atdb problems --help` "
                "lists; to have it ignored, call it 'note'",
                name);
        for (size_t other = 0; t->columns[i] && other < i; other++)
            if (t->columns[other] == t->columns[i])
                return atdb_fail(err, ATDB_ERR_INVALID, "columns %zu and %zu are both %s",
                                 other + 1, i + 1, t->columns[i]->name);
    }
    return ATDB_OK;
}

static atdb_status check_width(const table *t, const atdb_csv_row *row, atdb_error *err)
{
    if (row->filled > t->width)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "the row has %zu cells and the header %zu; a value with the delimiter in "
                         "it, such as \"8,192\", needs quotes",
                         row->filled, t->width);
    if (row->count < t->width && !row->ended)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "the file ends after %zu of the row's %zu cells; was it cut off?",
                         row->count, t->width);
    return ATDB_OK;
}

static atdb_status read_problem(const table *t, const atdb_csv_row *row, atdb_error *err)
{
    ATDB_TRY(check_width(t, row, err));
    atdb_problem_text draft = {.decimal_comma = t->decimal_comma};
    bool any = false;
    for (size_t i = 0; i < row->filled; i++) {
        const char *cell = row->cells[i];
        if (t->columns[i])
            draft.values[t->columns[i] - atdb_columns] =
                cell + (*cell == '\'' && looks_like_formula(cell));
        else if (*cell && !t->remarks[i])
            return atdb_fail(err, ATDB_ERR_INVALID, "'%.64s' is in column %zu, which has no name",
                             cell, i + 1);
        any |= t->columns[i] && *cell;
    }
    if (!any && count_numbers(row) == row->filled)
        return ATDB_OK; /* a numbered, but empty, row */
    return atdb_list_add_text(t->list, draft, err);
}

/* "#1" is a name and "#N/A" a spreadsheet's fault; neither row may vanish as a comment. */
static bool is_comment(const atdb_csv_row *row)
{
    const char *first = row->cells[0];
    if (*first != '#' || isdigit((unsigned char)first[1]))
        return false;
    return strcmp(first, "#N/A") != 0 &&
           !(isupper((unsigned char)first[1]) && strchr("!?", first[strlen(first) - 1]));
}

/* Under a column of names, a row like "#qkv,T,N,..." is a problem, as is one whose name is quoted.
 */
static bool is_named_with_hash(const table *t, const atdb_csv_row *row)
{
    const bool leads_with_text =
        t->remarks[0] || (t->columns[0] && t->columns[0]->first->type == ATDB_FIELD_NAME);
    return leads_with_text && count_numbers(row) >= LEAST_NAMES &&
           (row->cells[0][1] != ' ' || *row->source == '"');
}

static atdb_status read_row(void *context, const atdb_csv_row *row, atdb_error *err)
{
    table *t = context;
    if (is_rule(row) || (t->fenced && !starts_with_bar(row)))
        return ATDB_OK;
    const bool commented = is_comment(row) && !is_named_with_hash(t, row);
    if (!(t->width && commented) && is_header(row))
        return read_header(t, row, err);
    if (commented) {
        atdb_omit(&t->list->omitted, t->width && count_numbers(row) >= LEAST_NAMES,
                  "rows commented out with '#'; a name that starts with '# ' needs quotes");
        return ATDB_OK;
    }
    if (t->width)
        return read_problem(t, row, err);
    if (count_numbers(row) >= LEAST_NAMES)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "this looks like a problem, but is above the header");
    return ATDB_OK;
}

static bool recognises(const char *text)
{
    return atdb_csv_find_delimiter(text, is_header) != 0;
}

static atdb_status read_csv(const char *text, atdb_list *list, size_t *line, atdb_error *err)
{
    char delimiter = atdb_csv_find_delimiter(text, is_header);
    *line = delimiter ? 0 : 1;
    if (!delimiter)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "this is no list that we can read. Those are: CSV or a Markdown table "
                         "under a header such as transa,transb,m,n,k,dtype or "
                         "tokens,in_features,out_features; JSON Lines; TunableOp's results or "
                         "untuned file; and a log made with CUBLASLT_LOG_LEVEL=2");
    table t = {.list = list, .decimal_comma = delimiter == ';'};
    return atdb_csv_rows(text, delimiter, read_row, &t, line, err);
}

const atdb_list_format atdb_list_format_csv = {recognises, read_csv};

static void write_cell(atdb_cell cell, FILE *file)
{
    if (cell.type == ATDB_CELL_WORD) {
        char text[ATDB_MAX_NAME_BYTES + 2];
        snprintf(text, sizeof text, "%s%s", looks_like_formula(cell.word) ? "'" : "", cell.word);
        if (strpbrk(text, ",;\""))
            csv_fwrite(file, text, strlen(text));
        else
            fputs(text, file);
    } else if (cell.type == ATDB_CELL_SPAN) {
        fputs(cell.span.text, file);
    } else if (cell.type != ATDB_CELL_EMPTY) {
        fprintf(file, "%lld", (long long)cell.number);
    }
}

/* The header, if `item` is NULL. */
static void write_row(const atdb_column_set *columns, const atdb_list_item *item, FILE *file)
{
    for (size_t i = 0; i < atdb_column_count; i++) {
        if (!columns->has[i])
            continue;
        fputs(i ? "," : "", file); /* the kind comes first, and is always written */
        if (item)
            write_cell(atdb_column_cell(&atdb_columns[i], item), file);
        else
            fputs(atdb_columns[i].name, file);
    }
    fputs(columns->has[0] ? "\n" : "", file);
}

void atdb_list_write_csv(const atdb_list *list, FILE *file)
{
    atdb_column_set columns = {0};
    for (size_t i = 0; i < list->count; i++)
        atdb_columns_add_needed(&columns, &list->items[i]);
    write_row(&columns, NULL, file);
    for (size_t i = 0; i < list->count; i++)
        write_row(&columns, &list->items[i], file);
}
