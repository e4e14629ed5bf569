/* From the text of a problem's fields to the normalised problem. */
#include "formats/lists/columns.h"

#include "base/number.h"
#include "base/text.h"
#include "problem/normalise.h"
#include "problem/problem.h"
#include "problem/range.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

/* What frameworks, vendors and people call our values. */
static const struct {
    atdb_field_type type;
    uint32_t value;
    const char *words;
} synonyms[] = {
    {ATDB_FIELD_KIND, ATDB_KIND_GEMM, "matmul product"},
    {ATDB_FIELD_KIND, ATDB_KIND_CONV, "convolution"},
    {ATDB_FIELD_DTYPE, ATDB_FP16, "fp16 float16 half f16 cuda_r_16f cudnn_data_half"},
    {ATDB_FIELD_DTYPE, ATDB_BF16, "bf16 bfloat16 cuda_r_16bf cudnn_data_bfloat16"},
    {ATDB_FIELD_DTYPE, ATDB_FP32, "fp32 float32 float single f32 cuda_r_32f cudnn_data_float"},
    {ATDB_FIELD_DTYPE, ATDB_FP8_E4M3, "fp8_e4m3 e4m3 float8_e4m3fn float8_e4m3 cuda_r_8f_e4m3"},
    {ATDB_FIELD_DTYPE, ATDB_FP8_E5M2, "fp8_e5m2 e5m2 float8_e5m2 cuda_r_8f_e5m2"},
    {ATDB_FIELD_DTYPE, ATDB_INT8, "int8 i8 cuda_r_8i"},
    {ATDB_FIELD_DTYPE, ATDB_INT32, "int32 i32 cuda_r_32i"},
    {ATDB_FIELD_DTYPE, ATDB_FP64, "fp64 float64 double f64 cuda_r_64f cudnn_data_double"},
    {ATDB_FIELD_COMPUTE, ATDB_COMPUTE_FP16, "float16 half f16 cublas_compute_16f"},
    {ATDB_FIELD_COMPUTE, ATDB_COMPUTE_FP32, "float32 float single f32 cublas_compute_32f"},
    {ATDB_FIELD_COMPUTE, ATDB_COMPUTE_TF32, "tf32 tfloat32 cublas_compute_32f_fast_tf32"},
    {ATDB_FIELD_COMPUTE, ATDB_COMPUTE_FP64, "float64 double f64 cublas_compute_64f"},
    {ATDB_FIELD_SCALING, ATDB_SCALING_TENSOR, "tensorwise per_tensor scalar scalar_32f"},
    {ATDB_FIELD_SCALING, ATDB_SCALING_ROW, "rowwise per_row column columnwise outer_vec_32f"},
    {ATDB_FIELD_SCALING, ATDB_SCALING_BLOCK_1X128, "1x128 blockwise_1x128 vec128_32f"},
    {ATDB_FIELD_SCALING, ATDB_SCALING_BLOCK_128X128, "128x128 blockwise_128x128 blk128x128_32f"},
    {ATDB_FIELD_DIRECTION, ATDB_FWD, "forward fprop"},
    {ATDB_FIELD_DIRECTION, ATDB_DGRAD, "backward_data bwd_data"},
    {ATDB_FIELD_DIRECTION, ATDB_WGRAD, "backward_filter bwd_filter backward_weight bwd_weight"},
    {ATDB_FIELD_LAYOUT, ATDB_NCHW, "ncw ncl ncdhw channels_first contiguous_format"},
    {ATDB_FIELD_LAYOUT, ATDB_NHWC, "nwc nlc ndhwc channels_last channels_last_3d"},
    {ATDB_FIELD_ORDER, 0, "col column col_major column_major order_col cublaslt_order_col"},
    {ATDB_FIELD_ORDER, 1, "row row_major order_row cublaslt_order_row"},
    {ATDB_FIELD_TRANSPOSE, 0, "cublas_op_n op_n"},
    {ATDB_FIELD_TRANSPOSE, 1, "cublas_op_t op_t"},
    {ATDB_FIELD_FLAG, 0, "n no f false off"},
    {ATDB_FIELD_FLAG, 1, "y yes t true on"},
};

/* One field being read. */
typedef struct entry {
    const char *name, *text;
    bool decimal_comma;
} entry;

static const char *without_module(const char *word)
{
    static const char *const modules[] = {"torch.", "numpy.", "np.", "jnp.", "jax.numpy.", "tf."};
    for (size_t i = 0; i < ATDB_COUNT(modules); i++)
        if (strncasecmp(word, modules[i], strlen(modules[i])) == 0)
            return word + strlen(modules[i]);
    return word;
}

static bool find_synonym(atdb_field_type type, const char *word, uint32_t *out)
{
    word = without_module(word);
    for (size_t i = 0; i < ATDB_COUNT(synonyms); i++) {
        if (synonyms[i].type == type && atdb_word_is_among(word, synonyms[i].words)) {
            *out = synonyms[i].value;
            return true;
        }
    }
    return false;
}

static atdb_status read_word(const entry *e, atdb_field_type type, uint32_t *out, atdb_error *err)
{
    if (find_synonym(type, e->text, out))
        return ATDB_OK;
    return atdb_name_parse(atdb_field_words(type), e->text, e->name, out, err);
}

static atdb_status read_flag(const entry *e, atdb_field_type type, uint32_t *out, atdb_error *err)
{
    int64_t number = 0;
    if (find_synonym(type, e->text, out) || find_synonym(ATDB_FIELD_FLAG, e->text, out))
        return ATDB_OK;
    if (atdb_number_parse(e->text, false, "", &number, NULL) != ATDB_OK || number < 0 || number > 1)
        return atdb_fail(err, ATDB_ERR_INVALID, "%s is '%.64s'; it must be %s", e->name, e->text,
                         type == ATDB_FIELD_TRANSPOSE ? "N or T" : "true or false");
    *out = (uint32_t)number;
    return ATDB_OK;
}

/* By its digits, since strtod() follows the locale and a tiny value would round to zero. */
static atdb_status read_beta(const entry *e, uint32_t *out, atdb_error *err)
{
    if (find_synonym(ATDB_FIELD_FLAG, e->text, out))
        return ATDB_OK;
    const char *digits = e->text + (*e->text == '-' || *e->text == '+');
    size_t length = strspn(digits, "0123456789.,");
    const char *rest = digits + length;
    if (*rest == 'e' || *rest == 'E')
        rest += 1 + strspn(rest + 1, "+-0123456789");
    if (*rest || strspn(digits, ".,") == length)
        return atdb_fail(err, ATDB_ERR_INVALID, "beta is '%.64s'; it must be a number", e->text);
    *out = strspn(digits, "0.,") < length;
    return ATDB_OK;
}

static atdb_status read_number(const entry *e, int64_t least, int64_t most, int64_t *out,
                               atdb_error *err)
{
    ATDB_TRY(atdb_number_parse(e->text, e->decimal_comma, e->name, out, err));
    if (*out < least)
        return atdb_fail(err, ATDB_ERR_INVALID, "%s is %s; it must be at least %lld", e->name,
                         e->text, (long long)least);
    if (*out > most)
        return atdb_fail(err, ATDB_ERR_LIMIT, "%s is %s; the limit is %lld", e->name, e->text,
                         (long long)most);
    return ATDB_OK;
}

/* For the fields that another can set too: tf32 sets compute, and bias the epilogue. */
static atdb_status settle(const entry *e, const char *other, uint32_t value, uint32_t *field,
                          atdb_error *err)
{
    if (*field && *field != value)
        return atdb_fail(err, ATDB_ERR_INVALID, "%s is %s, which contradicts %s", e->name, e->text,
                         other);
    *field = value;
    return ATDB_OK;
}

static atdb_status read_dtype(const entry *e, atdb_problem *problem, uint32_t *out, atdb_error *err)
{
    uint32_t compute = 0;
    if (!find_synonym(ATDB_FIELD_COMPUTE, e->text, &compute) || compute != ATDB_COMPUTE_TF32) {
        atdb_status status = read_word(e, ATDB_FIELD_DTYPE, out, err);
        if (status != ATDB_OK && err)
            atdb_append(err->message, sizeof err->message, ", tf32");
        return status;
    }
    *out = ATDB_FP32;
    const atdb_field *field = atdb_column_find("compute")->of_kind[problem->kind];
    *(uint32_t *)atdb_field_in(field, atdb_problem_body(problem)) = compute;
    return ATDB_OK;
}

static atdb_status read_wide(const entry *e, const atdb_field *field, uint32_t dims, int64_t *out,
                             atdb_error *err)
{
    int64_t number = 0;
    ATDB_TRY(read_number(e, field->type <= ATDB_FIELD_LINEAR_SIZE, INT64_MAX, &number, err));
    if (field->type == ATDB_FIELD_BATCH_STRIDE && number == 0)
        number = ATDB_STRIDE_SHARED;
    if (field->axis == ATDB_EVERY_AXIS) {
        for (uint32_t dim = 0; dim < dims; dim++)
            out[dim] = number;
    } else {
        out[field->axis ? dims - field->axis : 0] = number;
    }
    return ATDB_OK;
}

static atdb_status read_field(const entry *e, const atdb_field *field, atdb_list_item *listed,
                              atdb_error *err)
{
    void *out = atdb_field_in(field, atdb_problem_body(&listed->problem));
    uint32_t value = 0;
    int64_t number = 0;
    switch (field->type) {
    case ATDB_FIELD_KIND:
    case ATDB_FIELD_ORDER:
        return ATDB_OK;
    case ATDB_FIELD_NAME:
        listed->name = e->text;
        if (strlen(e->text) > ATDB_MAX_NAME_BYTES)
            return atdb_fail(err, ATDB_ERR_LIMIT, "the name has %zu bytes; the limit is %d",
                             strlen(e->text), ATDB_MAX_NAME_BYTES);
        return ATDB_OK;
    case ATDB_FIELD_SIZE:
    case ATDB_FIELD_LEADING:
    case ATDB_FIELD_LINEAR_SIZE:
    case ATDB_FIELD_PAD:
    case ATDB_FIELD_BATCH_STRIDE:
        return read_wide(e, field, atdb_problem_dims(&listed->problem), out, err);
    case ATDB_FIELD_UNSIGNED:
        ATDB_TRY(read_number(e, 0, UINT32_MAX, &number, err));
        *(uint32_t *)out = (uint32_t)number;
        return ATDB_OK;
    case ATDB_FIELD_FLAG:
    case ATDB_FIELD_TRANSPOSE:
    case ATDB_FIELD_BIAS: /* true is ATDB_EPILOGUE_BIAS */
        return read_flag(e, field->type, out, err);
    case ATDB_FIELD_BETA:
        return read_beta(e, out, err);
    case ATDB_FIELD_DTYPE:
        return read_dtype(e, &listed->problem, out, err);
    default:
        ATDB_TRY(read_word(e, field->type, &value, err));
        return settle(e, field->type == ATDB_FIELD_COMPUTE ? "the dtype tf32" : "bias", value, out,
                      err);
    }
}

static bool is_given(const atdb_problem_text *draft, size_t index)
{
    return draft->values[index] && *draft->values[index];
}

/* The first field that is given and that a problem of this kind lacks, or NULL. */
static const char *foreign_field(const atdb_problem_text *draft, atdb_kind kind)
{
    for (size_t i = 0; i < atdb_column_count; i++)
        if (is_given(draft, i) && !atdb_columns[i].of_kind[kind])
            return atdb_columns[i].name;
    return NULL;
}

/* The first kind that has every field that is given. */
static atdb_status infer_kind(const atdb_problem_text *draft, uint32_t *out, atdb_error *err)
{
    char reasons[256] = "";
    for (*out = 0; *out < ATDB_KINDS; ++*out) {
        if (!atdb_kind_is_problem(*out))
            continue;
        const char *lacking = foreign_field(draft, *out);
        if (!lacking)
            return ATDB_OK;
        atdb_append(reasons, sizeof reasons, "%sa %s has no %s", *reasons ? ", and " : "",
                    atdb_problem_kinds[*out]->noun, lacking);
    }
    return atdb_fail(err, ATDB_ERR_INVALID, "%s; give one or the other", reasons);
}

static atdb_status read_kind(const atdb_problem_text *draft, uint64_t *out, atdb_error *err)
{
    uint32_t kind = 0;
    ATDB_TRY(infer_kind(draft, &kind, err));
    if (is_given(draft, 0))
        ATDB_TRY(read_word(&(entry){"kind", draft->values[0], false}, ATDB_FIELD_KIND, &kind, err));
    if (!atdb_kind_is_problem(kind))
        return atdb_fail(err, ATDB_ERR_INVALID, "a %s is not a problem to tune",
                         atdb_name_of(&atdb_kind_names, kind));
    if (foreign_field(draft, kind))
        return atdb_fail(err, ATDB_ERR_INVALID, "a %s has no %s",
                         atdb_name_of(&atdb_kind_names, kind), foreign_field(draft, kind));
    *out = kind;
    return ATDB_OK;
}

/* A problem with spatial dimensions has as many as its outermost field implies. */
static void count_dims(const atdb_problem_text *draft, atdb_problem *problem)
{
    const atdb_fields *fields = atdb_problem_kinds[problem->kind]->fields;
    uint32_t dims = 1;
    for (size_t i = 0; i < atdb_column_count; i++) {
        const atdb_field *field = atdb_columns[i].of_kind[problem->kind];
        if (field && is_given(draft, i) && field->axis != ATDB_EVERY_AXIS && field->axis > dims)
            dims = field->axis;
    }
    if (fields->dims_offset)
        *atdb_fields_dims(fields, atdb_problem_body(problem)) = dims;
}

/* The text of the field of that name, or NULL if it is not given. */
static const char *given_text(const atdb_problem_text *draft, const char *name)
{
    size_t index = 0;
    while (strcmp(atdb_columns[index].name, name) != 0)
        index++;
    return is_given(draft, index) ? draft->values[index] : NULL;
}

static bool names_linear_sizes(const atdb_problem_text *draft)
{
    for (size_t i = 0; i < atdb_column_count; i++)
        if (is_given(draft, i) && atdb_columns[i].first->type == ATDB_FIELD_LINEAR_SIZE)
            return true;
    return false;
}

static atdb_status read_fields(const atdb_problem_text *draft, atdb_list_item *listed,
                               atdb_error *err)
{
    const bool linear = names_linear_sizes(draft);
    if (linear)
        listed->problem.gemm.trans_a = 1;
    for (size_t i = 0; i < atdb_column_count; i++) {
        const atdb_field *field = atdb_columns[i].of_kind[listed->problem.kind];
        if (!field)
            continue;
        const entry e = {field->column, draft->values[i], draft->decimal_comma};
        const bool is_size = field->need == ATDB_REQUIRED && field->type == ATDB_FIELD_SIZE;
        const bool replaced = linear && (is_size || field->type == ATDB_FIELD_ORDER);
        const bool required = (field->need == ATDB_REQUIRED && !replaced) ||
                              (linear && field->type == ATDB_FIELD_LINEAR_SIZE);
        if (is_given(draft, i) && replaced)
            return atdb_fail(err, ATDB_ERR_INVALID,
                             "%s does not go with tokens, in_features and out_features", e.name);
        if (is_given(draft, i))
            ATDB_TRY(read_field(&e, field, listed, err));
        else if (required && field->axis <= atdb_problem_dims(&listed->problem))
            return atdb_fail(err, ATDB_ERR_INVALID,
                             "%s is missing (%s); give it as a column or a flag", e.name,
                             field->help);
    }
    return ATDB_OK;
}

static atdb_status apply_order(const char *order, atdb_gemm *gemm, atdb_error *err)
{
    uint32_t row_major = 0;
    if (order && !find_synonym(ATDB_FIELD_ORDER, order, &row_major))
        return atdb_fail(err, ATDB_ERR_INVALID, "order is '%.64s'; it must be col or row", order);
    if (row_major)
        atdb_gemm_from_row_major(gemm);
    return ATDB_OK;
}

static atdb_status read_single(const atdb_problem_text *draft, atdb_list_item *out, atdb_error *err)
{
    atdb_list_item listed;
    memset(&listed, 0, sizeof listed);
    listed.name = "";
    listed.count = 1;
    ATDB_TRY(read_kind(draft, &listed.problem.kind, err));
    count_dims(draft, &listed.problem);
    ATDB_TRY(read_fields(draft, &listed, err));
    ATDB_TRY(apply_order(given_text(draft, "order"), &listed.problem.gemm, err));
    ATDB_TRY(atdb_problem_normalise(&listed.problem, err));
    memcpy(out, &listed, sizeof listed);
    return ATDB_OK;
}

/* A size that is written as FIRST:LAST or FIRST:LAST:STEP. */
typedef struct span_text {
    size_t column;
    char text[96];
    const char *first, *last, *step;
} span_text;

static atdb_status split_span(const char *text, span_text *span, atdb_error *err)
{
    char *rest = span->text;
    const bool fits = (size_t)snprintf(rest, sizeof span->text, "%s", text) < sizeof span->text;
    span->first = atdb_text_trim(strsep(&rest, ":"));
    span->last = rest ? atdb_text_trim(strsep(&rest, ":")) : "";
    span->step = rest ? atdb_text_trim(rest) : "1";
    if (!fits || !*span->first || !*span->last || !*span->step || strchr(span->step, ':'))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "%s is '%.64s'; a range is FIRST:LAST or FIRST:LAST:STEP",
                         atdb_columns[span->column].name, text);
    return ATDB_OK;
}

/* The column may be another name for a size, so its axis is found by reading the problem again. */
static atdb_status add_span(atdb_problem_text first, const span_text *span, atdb_list_item *range,
                            atdb_error *err)
{
    const entry step_text = {"a range's step", span->step, first.decimal_comma};
    int64_t step = 0;
    atdb_list_item last;
    atdb_problem resized;
    ATDB_TRY(read_number(&step_text, 1, ATDB_MAX_SIZE, &step, err));
    first.values[span->column] = span->last;
    ATDB_TRY(read_single(&first, &last, err));

    const atdb_sizes least = atdb_problem_sizes(&range->problem);
    const atdb_sizes most = atdb_problem_sizes(&last.problem);
    if (atdb_problem_resize(&range->problem, &most, &resized, NULL) != ATDB_OK ||
        last.count != range->count || atdb_problem_compare(&resized, &last.problem) != 0) {
        const char *const *names = atdb_range_traits_of(&range->problem)->axis_names;
        return atdb_fail(
            err, ATDB_ERR_INVALID,
            "%s cannot be a range here; a %s's %s, %s, %s and %s can, if its operands are packed",
            atdb_columns[span->column].name, atdb_problem_kinds[range->problem.kind]->noun,
            names[0], names[1], names[2], names[3]);
    }
    for (unsigned axis = 0; axis < ATDB_AXES; axis++)
        if (most.of[axis] != least.of[axis])
            range->problem.spans[axis] = (atdb_span){(int32_t)most.of[axis], (int32_t)step};
    return ATDB_OK;
}

atdb_status atdb_problem_text_read(const atdb_problem_text *draft, atdb_list_item *out,
                                   atdb_error *err)
{
    span_text spans[ATDB_AXES];
    size_t count = 0;
    atdb_problem_text first = *draft;
    for (size_t i = 0; i < atdb_column_count && count < ATDB_AXES; i++) {
        if (!is_given(draft, i) || !atdb_field_is_wide(atdb_columns[i].first) ||
            !strchr(draft->values[i], ':'))
            continue;
        spans[count].column = i;
        ATDB_TRY(split_span(draft->values[i], &spans[count], err));
        first.values[i] = spans[count++].first;
    }

    ATDB_TRY(read_single(&first, out, err));
    for (size_t i = 0; i < count; i++)
        ATDB_TRY(add_span(first, &spans[i], out, err));
    return count ? atdb_problem_normalise(&out->problem, err) : ATDB_OK;
}

/* Whether the text gives the field, or another that says the same, as `bias` does `epilogue`. */
static bool is_covered(const atdb_problem_text *draft, const atdb_field *field, uint64_t kind)
{
    for (size_t i = 0; i < atdb_column_count; i++) {
        const atdb_field *given = atdb_columns[i].of_kind[kind];
        if (is_given(draft, i) && given && given->type != ATDB_FIELD_KIND &&
            given->offset == field->offset &&
            (given->axis == field->axis || given->axis == ATDB_EVERY_AXIS))
            return true;
    }
    return false;
}

void atdb_problem_text_fill(atdb_problem_text *draft, const atdb_problem_text *defaults)
{
    const atdb_problem_text own = *draft;
    uint64_t kind = 0;
    for (size_t i = 0; i < atdb_column_count; i++) {
        if (!is_given(defaults, i) || (!kind && read_kind(&own, &kind, NULL) != ATDB_OK))
            continue;
        const atdb_field *field = atdb_columns[i].of_kind[kind];
        if (field && !is_covered(&own, field, kind))
            draft->values[i] = defaults->values[i];
    }
}

bool atdb_problem_text_is_bare_gemm(const atdb_problem_text *draft)
{
    return given_text(draft, "m") && !given_text(draft, "transa") && !given_text(draft, "transb") &&
           !given_text(draft, "order");
}
