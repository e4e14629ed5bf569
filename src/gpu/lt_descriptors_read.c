/* From a caller's cuBLASLt descriptors back to a GEMM. We learn from the loaded library which
 * attributes it has and their defaults, so one that is newer than our headers is still noticed. */
#include "gpu/lt_descriptors.h"

#include "gpu/newer.h"
#include "problem/gemm/fp8.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { ATTRIBUTES = 64 };     /* so that a set of them is one mask */
enum { MAX_RAW_BYTES = 640 }; /* of a call's five descriptors */
#define BIT(attribute) (UINT64_C(1) << (attribute))

typedef cublasStatus_t getter(void *descriptor, int attribute, void *value, size_t size,
                              size_t *written);

/* The attributes of one type of descriptor. */
typedef struct descriptor_schema {
    const char *name;
    getter *get;
    uint64_t modelled, ignored, present;
    uint64_t modelled_if_present; /* and zero by default */
    size_t sizes[ATTRIBUTES];
    uint64_t defaults[ATTRIBUTES];
} descriptor_schema;

static cublasStatus_t get_desc(void *desc, int attribute, void *value, size_t size, size_t *written)
{
    return atdb_cublaslt.cublasLtMatmulDescGetAttribute(desc, attribute, value, size, written);
}

static cublasStatus_t get_layout(void *layout, int attribute, void *value, size_t size,
                                 size_t *written)
{
    return atdb_cublaslt.cublasLtMatrixLayoutGetAttribute(layout, attribute, value, size, written);
}

static cublasStatus_t get_preference(void *preference, int attribute, void *value, size_t size,
                                     size_t *written)
{
    return atdb_cublaslt.cublasLtMatmulPreferenceGetAttribute(preference, attribute, value, size,
                                                              written);
}

static descriptor_schema preference_schema = {
    .name = "preference",
    .get = get_preference,
    .modelled = BIT(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) |
                BIT(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) |
                BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES) |
                BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES) |
                BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES) |
                BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES),
};

static descriptor_schema desc_schema = {
    .name = "matmul descriptor",
    .get = get_desc,
    .modelled =
        BIT(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) | BIT(CUBLASLT_MATMUL_DESC_SCALE_TYPE) |
        BIT(CUBLASLT_MATMUL_DESC_EPILOGUE) | BIT(CUBLASLT_MATMUL_DESC_BIAS_POINTER) |
        BIT(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE) | BIT(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER) |
        BIT(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER) | BIT(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER) |
        BIT(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER), /* and atdb_lt_attributes */
    .modelled_if_present = BIT(ATDB_LT_A_SCALE_MODE) | BIT(ATDB_LT_B_SCALE_MODE),
};

static descriptor_schema layout_schema = {
    .name = "matrix layout",
    .get = get_layout,
    .modelled = BIT(CUBLASLT_MATRIX_LAYOUT_TYPE) | BIT(CUBLASLT_MATRIX_LAYOUT_ROWS) |
                BIT(CUBLASLT_MATRIX_LAYOUT_COLS) | BIT(CUBLASLT_MATRIX_LAYOUT_LD) |
                BIT(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) |
                BIT(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET),
    /* These count only in the grouped batch mode, which we do not model. They lie past the end of a
     * struct that a caller made from older headers. */
    .ignored = BIT(9) | BIT(10) | BIT(11) | BIT(12) | BIT(13),
};

static bool schemas_known;

/* How many of an opaque struct's first bytes decide all of its attributes, or 0 if we cannot tell.
 * The headers' sizes will not do: they change between versions, and the caller's may differ. */
static size_t desc_bytes, layout_bytes;

static bool learn(descriptor_schema *schema, void *fresh)
{
    for (int attribute = 0; attribute < ATTRIBUTES; attribute++) {
        size_t size = 0;
        if ((schema->ignored & BIT(attribute)) ||
            schema->get(fresh, attribute, NULL, 0, &size) != CUBLAS_STATUS_SUCCESS || !size)
            continue;
        if (size > sizeof(uint64_t))
            return false;
        if (schema->get(fresh, attribute, &schema->defaults[attribute], size, &size) ==
            CUBLAS_STATUS_SUCCESS) {
            schema->sizes[attribute] = size;
            schema->present |= BIT(attribute);
        }
    }
    return (schema->present & schema->modelled) == schema->modelled;
}

/* Room for any version's descriptor. */
typedef struct storage {
    uint64_t words[64];
} storage;

/* Changes each attribute in turn, and sees where that shows. */
static size_t measure(const descriptor_schema *schema, storage *descriptor)
{
    size_t words = 0;
    for (uint64_t left = schema->present; left; left &= left - 1) {
        int attribute = __builtin_ctzll(left);
        const storage before = *descriptor;
        uint64_t other = 0;
        size_t size = schema->sizes[attribute];
        schema->get(descriptor, attribute, &other, size, &size);
        other ^= 1;
        cublasStatus_t status = schema == &desc_schema
                                    ? atdb_cublaslt.cublasLtMatmulDescSetAttribute(
                                          (void *)descriptor, attribute, &other, size)
                                    : atdb_cublaslt.cublasLtMatrixLayoutSetAttribute(
                                          (void *)descriptor, attribute, &other, size);
        size_t end = ATDB_COUNT(before.words);
        while (end && before.words[end - 1] == descriptor->words[end - 1])
            end--;
        if (status == CUBLAS_STATUS_SUCCESS && !end)
            return 0;
        words = end > words ? end : words;
    }
    return words * sizeof(uint64_t);
}

/* The two calls are those behind the headers' inline ...Init() functions. */
static void measure_descriptors(void)
{
    storage desc = {0};
    storage layout = {0};
    if (atdb_cublaslt.cublasLtMatmulDescInit_internal((void *)&desc, sizeof desc,
                                                      CUBLAS_COMPUTE_32F, CUDA_R_32F) ||
        atdb_cublaslt.cublasLtMatrixLayoutInit_internal((void *)&layout, sizeof layout, CUDA_R_32F,
                                                        1, 1, 1))
        return;
    desc_bytes = measure(&desc_schema, &desc);
    layout_bytes = measure(&layout_schema, &layout);
    if (!desc_bytes || !layout_bytes || desc_bytes + ATDB_OPERANDS * layout_bytes > MAX_RAW_BYTES)
        desc_bytes = layout_bytes = 0;
}

static void learn_schemas(void)
{
    atdb_gemm gemm = {.m = 1, .n = 1, .k = 1, .a_type = ATDB_FP32};
    atdb_matmul_call fresh = {0};
    cublasLtMatmulPreference_t preference = NULL;
    for (const atdb_lt_attribute *each = atdb_lt_attributes; each->bytes; each++)
        desc_schema.modelled |= BIT(each->attribute);
    schemas_known = ATDB_LT(NULL, cublasLtMatmulPreferenceCreate(&preference)) == ATDB_OK &&
                    learn(&preference_schema, preference) &&
                    atdb_gemm_normalise(&gemm, NULL) == ATDB_OK &&
                    atdb_lt_descriptors_create(&gemm, &fresh, NULL) == ATDB_OK &&
                    learn(&desc_schema, fresh.desc) && learn(&layout_schema, fresh.a_layout);
    if (schemas_known)
        measure_descriptors();
    atdb_lt_descriptors_release(&fresh);
    if (preference)
        atdb_cublaslt.cublasLtMatmulPreferenceDestroy(preference);
}

static atdb_status not_modelled(const char *what, atdb_error *err)
{
    return atdb_fail(err, ATDB_ERR_UNSUPPORTED, "%s is not one that we model", what);
}

static atdb_status know_schemas(atdb_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ATDB_TRY(atdb_symbols_load(ATDB_LIB_CUBLASLT, err));
    pthread_once(&once, learn_schemas);
    return schemas_known ? ATDB_OK : not_modelled("this version of cuBLASLt", err);
}

bool atdb_lt_reads_are_cached(void)
{
    return know_schemas(NULL) == ATDB_OK && desc_bytes;
}

/* Only the values of attributes that the library has are written. A struct from older headers lacks
 * the newest, and the library refuses to read those. */
static atdb_status read_all(const descriptor_schema *schema, void *descriptor,
                            uint64_t values[ATTRIBUTES], atdb_error *err)
{
    for (uint64_t left = schema->present; left; left &= left - 1) {
        int attribute = __builtin_ctzll(left);
        size_t size = schema->sizes[attribute];
        values[attribute] = 0;
        bool read = schema->get(descriptor, attribute, &values[attribute], size, &size) ==
                    CUBLAS_STATUS_SUCCESS;
        if (schema->modelled_if_present & BIT(attribute))
            continue;
        if (schema->modelled & BIT(attribute)
                ? !read
                : read && values[attribute] != schema->defaults[attribute])
            return atdb_fail(err, ATDB_ERR_UNSUPPORTED,
                             "attribute %d of the %s is not one that we model", attribute,
                             schema->name);
    }
    return ATDB_OK;
}

static atdb_status read_matrix(cublasLtMatrixLayout_t layout, atdb_matrix *out, atdb_error *err)
{
    uint64_t values[ATTRIBUTES] = {0};
    ATDB_TRY(read_all(&layout_schema, layout, values, err));
    *out = (atdb_matrix){
        .rows = (int64_t)values[CUBLASLT_MATRIX_LAYOUT_ROWS],
        .columns = (int64_t)values[CUBLASLT_MATRIX_LAYOUT_COLS],
        .ld = (int64_t)values[CUBLASLT_MATRIX_LAYOUT_LD],
        .batch = (int32_t)values[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT],
        .stride = (int64_t)values[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET],
        .dtype = atdb_dtype_of_cuda((int32_t)values[CUBLASLT_MATRIX_LAYOUT_TYPE]),
    };
    if (out->batch == 1)
        out->stride = 0;
    return ATDB_OK;
}

/* All that a call's descriptors say. */
typedef struct reading {
    unsigned char raw[MAX_RAW_BYTES];
    bool valid;
    atdb_matrix matrices[ATDB_OPERANDS];
    uint64_t values[ATTRIBUTES];
} reading;

enum { REMEMBERED = 8 };

/* A thread's are on the heap, since thread-local storage comes out of every thread's stack. */
typedef struct recent_readings {
    reading items[REMEMBERED];
    size_t latest;
} recent_readings;

static pthread_key_t recent_key;
static bool has_recent_key;

static void make_recent_key(void)
{
    has_recent_key = pthread_key_create(&recent_key, free) == 0;
}

/* NULL for want of memory. */
static recent_readings *this_threads_readings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_recent_key);
    if (!has_recent_key)
        return NULL;
    recent_readings *recent = pthread_getspecific(recent_key);
    if (recent || !(recent = calloc(1, sizeof *recent)) ||
        pthread_setspecific(recent_key, recent) == 0)
        return recent;
    free(recent);
    return NULL;
}

/* Asking for every attribute takes over a microsecond, so each thread remembers its last few. */
static atdb_status read_descriptors(const atdb_matmul_call *call, const reading **out,
                                    atdb_error *err)
{
    recent_readings *recent = this_threads_readings();
    if (!recent)
        return atdb_fail_nomem(err);
    const cublasLtMatrixLayout_t layouts[] = {call->a_layout, call->b_layout, call->c_layout,
                                              call->d_layout};
    unsigned char raw[MAX_RAW_BYTES];
    const size_t raw_bytes = desc_bytes + ATDB_OPERANDS * layout_bytes;
    memcpy(raw, call->desc, desc_bytes);
    for (size_t operand = ATDB_A; operand < ATDB_OPERANDS; operand++)
        memcpy(raw + desc_bytes + operand * layout_bytes, layouts[operand], layout_bytes);
    for (size_t age = 0; raw_bytes && age < REMEMBERED; age++) {
        *out = &recent->items[(recent->latest - age) % REMEMBERED];
        if ((*out)->valid && memcmp((*out)->raw, raw, raw_bytes) == 0)
            return ATDB_OK;
    }
    reading *fresh = &recent->items[++recent->latest % REMEMBERED];
    fresh->valid = false;
    memcpy(fresh->raw, raw, raw_bytes);
    ATDB_TRY(read_all(&desc_schema, call->desc, fresh->values, err));
    for (int operand = ATDB_A; operand < ATDB_OPERANDS; operand++) {
        if (operand == ATDB_D && call->d_layout == call->c_layout)
            fresh->matrices[ATDB_D] = fresh->matrices[ATDB_C];
        else
            ATDB_TRY(read_matrix(layouts[operand], &fresh->matrices[operand], err));
    }
    fresh->valid = true;
    *out = fresh;
    return ATDB_OK;
}

static atdb_status read_scales(const uint64_t values[ATTRIBUTES], atdb_gemm *gemm, atdb_error *err)
{
    const uint64_t a = values[CUBLASLT_MATMUL_DESC_A_SCALE_POINTER];
    const uint64_t b = values[CUBLASLT_MATMUL_DESC_B_SCALE_POINTER];
    gemm->scaled = a != 0;
    gemm->d_scaled = values[CUBLASLT_MATMUL_DESC_D_SCALE_POINTER] != 0;
    gemm->amax = values[CUBLASLT_MATMUL_DESC_AMAX_D_POINTER] != 0;
    if (!a != !b)
        return not_modelled("a scale for only one input", err);
    if (!atdb_scaling_of_cublaslt((int32_t)values[ATDB_LT_A_SCALE_MODE], &gemm->a_scaling) ||
        !atdb_scaling_of_cublaslt((int32_t)values[ATDB_LT_B_SCALE_MODE], &gemm->b_scaling))
        return not_modelled("the scale mode", err);
    if (gemm->a_scaling && (!a || (a | b) % ATDB_SCALES_ALIGNMENT))
        return not_modelled("a missing or misaligned array of scales", err);
    return ATDB_OK;
}

static atdb_status read_operation(const atdb_matmul_call *call, const uint64_t values[ATTRIBUTES],
                                  atdb_gemm *gemm, atdb_error *err)
{
    gemm->compute = atdb_compute_of_cublas((int32_t)values[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE]);
    if (!gemm->compute || atdb_gemm_scale_type(gemm) !=
                              atdb_dtype_of_cuda((int32_t)values[CUBLASLT_MATMUL_DESC_SCALE_TYPE]))
        return not_modelled("the compute or scale type", err);

    /* Normalising refuses a flag that is neither 0 nor 1, such as a conjugate transpose. */
    for (const atdb_lt_attribute *each = atdb_lt_attributes; each->bytes; each++)
        *(uint32_t *)((char *)gemm + each->offset) = (uint32_t)values[each->attribute];
    if (!gemm->device_scalars)
        gemm->beta_nonzero = !atdb_scalar_is_zero(call->beta, atdb_gemm_scale_type(gemm));

    ATDB_TRY(read_scales(values, gemm, err));

    int32_t bias_type = (int32_t)values[CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE];
    if (!atdb_epilogue_of_cublaslt((uint32_t)values[CUBLASLT_MATMUL_DESC_EPILOGUE],
                                   &gemm->epilogue))
        return not_modelled("the epilogue", err);
    if (bias_type != -1 && atdb_dtype_of_cuda(bias_type) != gemm->c_type)
        return not_modelled("the bias type", err);
    gemm->align_bias =
        atdb_alignment_class(values[CUBLASLT_MATMUL_DESC_BIAS_POINTER], ATDB_GEMM_MAX_ALIGNMENT);
    return ATDB_OK;
}

atdb_status atdb_lt_read_gemm(const atdb_matmul_call *call, atdb_gemm *out, atdb_error *err)
{
    ATDB_TRY(know_schemas(err));
    if (!call->desc || !call->beta || !call->a_layout || !call->b_layout || !call->c_layout ||
        !call->d_layout)
        return not_modelled("a call without beta, a descriptor or a layout", err);

    atdb_matrix given[ATDB_OPERANDS];
    const void *pointers[ATDB_OPERANDS] = {call->a, call->b, call->c, call->d};
    const reading *said = NULL;
    ATDB_TRY(read_descriptors(call, &said, err));
    for (int operand = ATDB_A; operand < ATDB_OPERANDS; operand++) {
        given[operand] = said->matrices[operand];
        given[operand].alignment =
            atdb_alignment_class((uintptr_t)pointers[operand], ATDB_GEMM_MAX_ALIGNMENT);
    }
    atdb_gemm gemm = atdb_gemm_of_matrices(given);
    gemm.out_of_place = call->c != call->d;
    ATDB_TRY(read_operation(call, said->values, &gemm, err));
    gemm.k = gemm.trans_a ? given[ATDB_A].rows : given[ATDB_A].columns;
    if (!atdb_gemm_settle(&gemm, given))
        return not_modelled("the combination of shapes, types and modes", err);
    *out = gemm;
    return ATDB_OK;
}

atdb_status atdb_preference_read(cublasLtMatmulPreference_t preference, atdb_preference *out,
                                 atdb_error *err)
{
    uint64_t values[ATTRIBUTES] = {0};
    ATDB_TRY(know_schemas(err));
    ATDB_TRY(read_all(&preference_schema, preference, values, err));
    out->workspace_bytes = values[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES];
    out->schemes =
        values[CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK] & CUBLASLT_REDUCTION_SCHEME_MASK;
    for (int operand = ATDB_A; operand < ATDB_OPERANDS; operand++)
        out->alignments[operand] =
            (uint32_t)values[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + operand];
    return ATDB_OK;
}
