/* From a normalised problem to the values of its fields, such that they read back as the same. */
#include "formats/lists/columns.h"

#include "problem/normalise.h"
#include "problem/problem.h"

#include <string.h>

static const atdb_cell empty = {.type = ATDB_CELL_EMPTY};

static atdb_cell word(const char *text)
{
    return *text ? (atdb_cell){.type = ATDB_CELL_WORD, .word = text} : empty;
}

static atdb_cell number(int64_t value)
{
    return (atdb_cell){.type = ATDB_CELL_NUMBER, .number = value};
}

/* A list whose entries are equal is written once where a field stands for all of them. */
static atdb_cell axis_cell(const atdb_field *field, const int64_t *list, uint32_t dims)
{
    atdb_axis axis = field->axis;
    bool as_one = field->need != ATDB_REQUIRED;
    for (uint32_t dim = 1; dim < dims; dim++)
        as_one &= list[dim] == list[0];
    if (axis == ATDB_EVERY_AXIS)
        return as_one ? number(list[0]) : empty;
    return as_one || axis > dims ? empty : number(list[dims - axis]);
}

static bool uses_tf32(const atdb_problem *p)
{
    return atdb_problem_work(p).compute == ATDB_COMPUTE_TF32;
}

static atdb_cell narrow_cell(const atdb_field *field, atdb_field_type type, uint32_t value,
                             const atdb_problem *problem)
{
    if (type == ATDB_FIELD_DTYPE && field->need == ATDB_REQUIRED && uses_tf32(problem))
        return word("tf32");
    if (type == ATDB_FIELD_DTYPE && !value)
        return empty;
    if (atdb_field_words(type))
        return word(atdb_name_of(atdb_field_words(type), value));
    if (type == ATDB_FIELD_TRANSPOSE)
        return word(value ? "T" : "N");
    if (type == ATDB_FIELD_FLAG)
        return (atdb_cell){.type = ATDB_CELL_FLAG, .number = value};
    return type == ATDB_FIELD_UNSIGNED && !value ? empty : number(value);
}

/* A size that varies has a span, and a leading dimension or stride that follows one is left out.
 * False for a field that is the same throughout the range. */
static bool varying_cell(const atdb_field *field, const atdb_problem *range, atdb_cell *out)
{
    for (unsigned axis = 0; axis < ATDB_AXES; axis++) {
        if (range->spans[axis].last &&
            strcmp(field->column, atdb_range_traits_of(range)->axis_names[axis]) == 0) {
            *out = (atdb_cell){.type = ATDB_CELL_SPAN, .span = atdb_size_as_listed(range, axis)};
            return true;
        }
    }
    atdb_problem last;
    const atdb_sizes sizes = atdb_range_last_sizes(range);
    *out = empty;
    return (field->type == ATDB_FIELD_LEADING || field->type == ATDB_FIELD_BATCH_STRIDE) &&
           atdb_problem_resize(range, &sizes, &last, NULL) == ATDB_OK &&
           memcmp(atdb_field_in(field, atdb_problem_body(range)),
                  atdb_field_in(field, atdb_problem_body(&last)), sizeof(int64_t)) != 0;
}

atdb_cell atdb_column_cell(const atdb_column *column, const atdb_list_item *listed)
{
    const atdb_field *field = column->of_kind[listed->problem.kind];
    if (!field)
        return empty;
    atdb_cell varying;
    if (atdb_range_axes(&listed->problem) && varying_cell(field, &listed->problem, &varying))
        return varying;
    const void *value = atdb_field_in(field, atdb_problem_body(&listed->problem));
    const int64_t *wide = value;
    switch (field->type) {
    case ATDB_FIELD_BIAS:
    case ATDB_FIELD_LINEAR_SIZE:
    case ATDB_FIELD_ORDER:
        return empty;
    case ATDB_FIELD_KIND:
        return word(atdb_name_of(&atdb_kind_names, listed->problem.kind));
    case ATDB_FIELD_NAME:
        return word(listed->name);
    case ATDB_FIELD_SIZE:
    case ATDB_FIELD_LEADING:
    case ATDB_FIELD_PAD:
        return field->axis ? axis_cell(field, wide, atdb_problem_dims(&listed->problem))
                           : number(*wide);
    case ATDB_FIELD_BATCH_STRIDE:
        return *wide ? number(*wide == ATDB_STRIDE_SHARED ? 0 : *wide) : empty;
    default:
        return narrow_cell(field, field->type, *(const uint32_t *)value, &listed->problem);
    }
}

/* Clears the field in `bare` if that leaves it the same problem as `listed`. */
static bool clear_if_default(const atdb_field *field, const atdb_list_item *listed,
                             atdb_list_item *bare)
{
    atdb_list_item trial;
    memcpy(&trial, bare, sizeof trial);
    memset(atdb_field_in(field, atdb_problem_body(&trial.problem)), 0,
           atdb_field_is_wide(field) ? sizeof(int64_t) : sizeof(uint32_t));
    atdb_problem filled;
    memcpy(&filled, &trial.problem, sizeof filled);
    if (atdb_problem_normalise(&filled, NULL) != ATDB_OK ||
        atdb_problem_compare(&filled, &listed->problem) != 0)
        return false;
    memcpy(bare, &trial, sizeof trial);
    return true;
}

static bool is_needed(const atdb_column *column, const atdb_list_item *listed, atdb_list_item *bare)
{
    const atdb_field *field = column->of_kind[listed->problem.kind];
    const atdb_cell cell = atdb_column_cell(column, listed);
    if (cell.type == ATDB_CELL_EMPTY)
        return false;
    if (cell.type == ATDB_CELL_SPAN || field->need != ATDB_OPTIONAL || field->axis ||
        field->type == ATDB_FIELD_NAME)
        return true;
    if (atdb_field_in(field, atdb_problem_body(&listed->problem)) == &listed->count)
        return listed->count != 1;
    if (field->type == ATDB_FIELD_COMPUTE && uses_tf32(&listed->problem))
        return false; /* the dtype says so */
    return !clear_if_default(field, listed, bare);
}

/* The normaliser is asked what the defaults are, so that they are written down only there. */
void atdb_columns_add_needed(atdb_column_set *set, const atdb_list_item *item)
{
    atdb_list_item bare;
    memcpy(&bare, item, sizeof bare);
    for (size_t i = atdb_column_count; i-- > 0;)
        set->has[i] |= is_needed(&atdb_columns[i], item, &bare);
}
