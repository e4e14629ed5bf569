/* Problems as plain structs: normalising, shapes, names, devices and the choice among candidates.
 */
#include "base/utf8.h"
#include "problem/normalise.h"
#include "problem/problem.h"
#include "record/convert.h"
#include "tests/support/check.h"
#include "tests/support/messages.h"

#include <atdb/atdb.h>
#include <strings.h>

#define GEMM(fields) "{'gemm':{'m':8,'n':4,'k':2," fields "}}"
#define CONV(fields) "{'conv':{'n':2,'c':6,'k':4,'dtype':'FP16'," fields "}}"

static atdb_problem problem_of(const char *json)
{
    atdb_error err;
    atdb_problem problem;
    assert_ok(atdb_problem_decode(test_message(&atdb__problem__descriptor, json), &problem, &err));
    return problem;
}

static void test_impossible_problems_are_refused_by_field(void **state)
{
    (void)state;
    const struct {
        const char *problem, *cause;
    } cases[] = {
        {"{}", "neither"},
        {"{'gemm':{'n':1,'k':1,'aType':1}}", "m is 0"},
        {"{'gemm':{'m':2147483648,'n':1,'k':1,'aType':1}}", "the limit is 2147483647"},
        {"{'gemm':{'m':2147483647,'n':2147483647,'k':2147483647,'batch':2147483647,'aType':1}}",
         "2^40"},
        {GEMM("'batch':1"), "a_type is missing"},
        {GEMM("'aType':9"), "a_type is 9"},
        {GEMM("'aType':'FP16','bType':'BF16'"), "no GEMM of fp16 and bf16"},
        {GEMM("'aType':'BF16','compute':'TF32'"), "cannot be computed in tf32"},
        {GEMM("'aType':1,'lda':7"), "lda is 7, less than the 8 rows"},
        {GEMM("'aType':1,'transB':true,'ldb':3"), "ldb is 3, less than the 4 rows"},
        {GEMM("'aType':1,'ldd':16"), "out_of_place must be set"},
        {GEMM("'aType':1,'batch':2,'strideA':-2"), "stride_a is -2"},
        {GEMM("'aType':1,'batch':3,'strideA':'9223372036854775807'"), "2^40"},
        {GEMM("'aType':1,'batch':2,'strideC':31"), "overlap"},
        {GEMM("'aType':1,'batch':2,'strideD':-1,'outOfPlace':true"), "overlap"},
        {GEMM("'aType':1,'alignA':6"), "align_a is 6"},
        {GEMM("'aType':'FP32','alignB':2"), "at least 4 for fp32"},
        {GEMM("'aType':1,'epilogue':40"), "epilogue is 40"},
        {CONV("'input':[8,8],'filter':[3],'direction':'DGRAD','epilogue':'BIAS'"),
         "only a forward"},
        {CONV("'input':[8,8],'filter':[3],'epilogue':'GELU'"), "only bias, relu or relu_bias"},
        {"{'conv':{'n':2,'c':6,'k':4,'dtype':'INT8','input':[8,8],'filter':[3]}}",
         "for GEMMs only"},
        {CONV("'filter':[1]"), "input has 0 sizes"},
        {CONV("'input':[8,8,8,8],'filter':[1]"), "input has 4 sizes"},
        {CONV("'input':[8,8,8],'filter':[1,1]"), "filter has 2 numbers"},
        {CONV("'input':[8,8],'filter':[3],'groups':4"), "must divide"},
        {CONV("'input':[8,8],'filter':[3],'dilation':[4]"), "reaches over 9"},
        {CONV("'input':[8,8],'filter':[3],'pad':[-1]"), "pad is -1"},
        {CONV("'input':[8,8],'filter':[3],'compute':'FP16'"), "not computed in fp16"},
        {CONV("'input':[2147483647,2147483647,2147483647],'filter':[1]"), "2^40"},
    };
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        atdb_error err;
        atdb_problem problem;
        if (atdb_problem_decode(test_message(&atdb__problem__descriptor, cases[i].problem),
                                &problem, &err) == ATDB_OK)
            test_fail("not refused: %s", cases[i].problem);
        assert_contains(err.message, cases[i].cause);
    }
}

static void test_unused_bytes_do_not_make_problems_differ(void **state)
{
    (void)state;
    atdb_error err;
    atdb_problem plain = problem_of(GEMM("'aType':1"));
    atdb_problem dirty;
    memset(&dirty, 0xff, sizeof dirty);
    memset(dirty.spans, 0, sizeof dirty.spans);
    dirty.kind = ATDB_KIND_GEMM;
    dirty.gemm = (atdb_gemm){.m = 8,
                             .n = 4,
                             .k = 2,
                             .a_type = ATDB_FP16,
                             .stride_b = 5,
                             .align_a = 512,
                             .align_bias = 2};
    assert_ok(atdb_problem_normalise(&dirty, &err));
    assert_memory_equal(&dirty, &plain, sizeof plain);

    plain = problem_of(CONV("'input':[1,9],'filter':[1,3]"));
    dirty.kind = ATDB_KIND_CONV;
    dirty.conv = (atdb_conv){.n = 2,
                             .c = 6,
                             .k = 4,
                             .dims = 1,
                             .input = {9, 7, 7},
                             .filter = {3, 7},
                             .pad = {0, 7},
                             .dtype = ATDB_FP16};
    assert_ok(atdb_problem_normalise(&dirty, &err));
    assert_memory_equal(&dirty, &plain, sizeof plain);
}

static void test_operands_have_the_shapes_that_blas_and_cudnn_expect(void **state)
{
    (void)state;
    atdb_problem p = problem_of(GEMM("'aType':1,'transA':true,'lda':5,'batch':3,'strideB':-1"));
    atdb_matrix a = atdb_gemm_matrix(&p.gemm, ATDB_A);
    atdb_matrix b = atdb_gemm_matrix(&p.gemm, ATDB_B);
    assert_true(a.rows == 2 && a.columns == 8 && a.stride == 40 && b.stride == 0);
    assert_int_equal(atdb_matrix_span(&a), 2 * 40 + 7 * 5 + 2);
    assert_int_equal(atdb_matrix_span(&b), 8);
    assert_true(atdb_problem_work(&p).flops == 2 * 8 * 4 * 2 * 3);

    p = problem_of(CONV("'input':[10,7],'filter':[3,2],'pad':[1,0],'stride':[2,1],'dilation':[1,3],"
                        "'groups':2,'layout':'NHWC'"));
    atdb_tensor y = atdb_conv_tensor(&p.conv, ATDB_Y);
    assert_memory_equal(y.sizes, ((int64_t[]){2, 4, 5, 4, 0}), sizeof y.sizes);
    assert_memory_equal(y.strides, ((int64_t[]){80, 1, 16, 4, 0}), sizeof y.strides);
    p.conv.layout = ATDB_NCHW;
    atdb_tensor w = atdb_conv_tensor(&p.conv, ATDB_W);
    assert_memory_equal(w.sizes, ((int64_t[]){4, 3, 3, 2, 0}), sizeof w.sizes);
    assert_memory_equal(w.strides, ((int64_t[]){18, 6, 2, 1, 0}), sizeof w.strides);
    assert_true(atdb_problem_work(&p).flops == 2 * 160 * 18);
}

static void test_descriptions_leave_out_defaults(void **state)
{
    (void)state;
    char text[ATDB_DESCRIPTION_BYTES];
    atdb_problem p =
        problem_of(GEMM("'aType':'FP32','compute':'TF32','transA':true,'ldb':6,'epilogue':'BIAS'"));
    atdb_problem_describe(&p, text, sizeof text);
    assert_string_equal(text, "tf32 TN 8x4x2 bias ldb=6");
    p = problem_of(CONV("'input':[10,7],'filter':[3],'stride':[2,1]"));
    atdb_problem_describe(&p, text, sizeof text);
    assert_string_equal(text, "fp16 fwd nchw 2x6x10x7 k=4 filter=3x3 stride=2x1");
}

/* The names are indexed by the C enums, so this ties each schema value to its C one. */
static void test_the_schema_numbers_its_enums_as_the_headers_do(void **state)
{
    (void)state;
    const struct {
        const ProtobufCEnumDescriptor *type;
        const atdb_names *names;
        const char *prefix;
        uint32_t values[9]; /* the headers' own, in the schema's order */
    } enums[] = {
        {&atdb__data_type__descriptor,
         &atdb_dtype_names,
         "",
         {ATDB_DTYPE_UNSET, ATDB_FP16, ATDB_BF16, ATDB_FP32, ATDB_FP64, ATDB_FP8_E4M3,
          ATDB_FP8_E5M2, ATDB_INT8, ATDB_INT32}},
        {&atdb__compute__descriptor,
         &atdb_compute_names,
         "COMPUTE_",
         {ATDB_COMPUTE_UNSET, ATDB_COMPUTE_FP32, ATDB_COMPUTE_TF32, ATDB_COMPUTE_FP64,
          ATDB_COMPUTE_FP16, ATDB_COMPUTE_INT32}},
        {&atdb__epilogue__descriptor,
         &atdb_epilogue_names,
         "EPILOGUE_",
         {ATDB_EPILOGUE_NONE, ATDB_EPILOGUE_BIAS, ATDB_EPILOGUE_RELU, ATDB_EPILOGUE_RELU_BIAS,
          ATDB_EPILOGUE_GELU, ATDB_EPILOGUE_GELU_BIAS, ATDB_EPILOGUE_BGRADA, ATDB_EPILOGUE_BGRADB}},
        {&atdb__scaling__descriptor,
         &atdb_scaling_names,
         "",
         {ATDB_SCALING_TENSOR, ATDB_SCALING_ROW, ATDB_SCALING_BLOCK_1X128,
          ATDB_SCALING_BLOCK_128X128}},
        {&atdb__direction__descriptor,
         &atdb_direction_names,
         "",
         {ATDB_FWD, ATDB_DGRAD, ATDB_WGRAD}},
        {&atdb__layout__descriptor, &atdb_layout_names, "", {ATDB_NCHW, ATDB_NHWC}},
        {&atdb__note__descriptor,
         &atdb_note_names,
         "",
         {0, __builtin_ctz(ATDB_NOTE_NONDETERMINISTIC),
          __builtin_ctz(ATDB_NOTE_REDUCED_PRECISION_REDUCTION),
          __builtin_ctz(ATDB_NOTE_DOWN_CONVERTS_INPUTS), __builtin_ctz(ATDB_NOTE_WINOGRAD),
          __builtin_ctz(ATDB_NOTE_FFT), __builtin_ctz(ATDB_NOTE_TENSOR_CORE),
          __builtin_ctz(ATDB_NOTE_RUNTIME_COMPILED)}},
    };
    for (size_t i = 0; i < ATDB_COUNT(enums); i++) {
        assert_int_equal(enums[i].type->n_values, enums[i].names->count);
        for (unsigned v = 0; v < enums[i].type->n_values; v++) {
            const ProtobufCEnumValue *value = &enums[i].type->values[v];
            size_t prefix = strlen(enums[i].prefix);
            const char *word =
                value->name + (strncmp(value->name, enums[i].prefix, prefix) == 0 ? prefix : 0);
            assert_int_equal(value->value, enums[i].values[v]);
            if (!strstr(word, "UNSET") &&
                strcasecmp(word, atdb_name_of(enums[i].names, (uint64_t)value->value)) != 0)
                test_fail("%s is not %d in C", value->name, value->value);
        }
    }
    for (unsigned v = 0; v < atdb__miss__descriptor.n_values; v++) {
        const ProtobufCEnumValue *value = &atdb__miss__descriptor.values[v];
        assert_int_equal(strcasecmp(value->name, atdb_miss_name((atdb_miss)value->value)), 0);
    }
    assert_int_equal(ATDB__PROBLEM__KIND_GEMM, ATDB_KIND_GEMM);
    assert_int_equal(ATDB__PROBLEM__KIND_CONV, ATDB_KIND_CONV);
    assert_int_equal(ATDB__RECIPE__KIND_LT, ATDB_RECIPE_LT);
    assert_int_equal(ATDB__RECIPE__KIND_ENGINE, ATDB_RECIPE_ENGINE);
}

static void test_versions_are_read_in_both_forms(void **state)
{
    (void)state;
    const struct {
        const char *text;
        uint32_t version; /* 0: refused */
    } cases[] = {{"13.1.0", 130100}, {"9.19.0.56", 91900},
                 {"120804", 120804}, {"13.1", 0},
                 {"13", 0},          {"13.100.0", 0},
                 {"13.1.0x", 0},     {"", 0},
                 {"-1", 0},          {"99999999999999999999", 0}};
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        uint32_t version = 0;
        assert_int_equal(atdb_version_parse(cases[i].text, &version, NULL) == ATDB_OK,
                         cases[i].version != 0);
        assert_int_equal(version, cases[i].version);
    }
}

static void test_like_cards_share_an_identifier_and_unreadable_ones_hold_nothing(void **state)
{
    (void)state;
    atdb_device card = {.name = "NVIDIA H100 80GB HBM3",
                        .major = 9,
                        .multiprocessors = 132,
                        .memory_bytes = 85017493504};
    const char *expected = "NVIDIA H100 80GB HBM3 sm_9.0 80GiB 132SM";
    assert_string_equal(atdb_device_identify(&card).text, expected);
    card.memory_bytes -= 100 << 20; /* as another driver reserves */
    assert_string_equal(atdb_device_identify(&card).text, expected);
    atdb_device parsed;
    assert_true(atdb_identifier_parse(expected, &parsed));
    assert_string_equal(atdb_device_identify(&parsed).text, expected);
    assert_false(atdb_identifier_parse("NVIDIA H100 sm_9.0 80GiB", &parsed));

    card.multiprocessors = 0;
    const char *bad[] = {"", "a\nb", "\xff", test_requote("%401s", "x"), ATDB_UNKNOWN_DEVICE};
    assert_string_equal(atdb_device_identify(&card).text, ATDB_UNKNOWN_DEVICE);
    for (size_t i = 0; i < ATDB_COUNT(bad); i++)
        assert_int_not_equal(atdb_identifier_check(bad[i], NULL), ATDB_OK);
    assert_int_equal(atdb_identifier_check(test_requote("%400s", "x"), NULL), ATDB_OK);
}

static void test_only_well_formed_utf8_is_valid(void **state)
{
    (void)state;
    const char *bad[] = {"\x80",         "\xc0\xaf",         "\xe2\x82",
                         "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80"};
    for (size_t i = 0; i < ATDB_COUNT(bad); i++)
        assert_false(atdb_utf8_valid(bad[i], strlen(bad[i])));
    assert_true(atdb_utf8_valid("a\u00e9\u20ac\U0001f600", 10));
}

static void test_selection_grants_only_what_the_caller_or_the_library_would(void **state)
{
    (void)state;
    enum { RACY = ATDB_NOTE_NONDETERMINISTIC, COARSE = ATDB_NOTE_REDUCED_PRECISION_REDUCTION };
    const atdb_candidate ranked[] = {
        {.notes = 1U << 30}, /* a note from a later release */
        {.notes = COARSE},
        {.notes = RACY, .workspace_bytes = 100, .library_pick = true},
        {.notes = RACY},
        {.notes = ATDB_NOTE_TENSOR_CORE, .workspace_bytes = 10, .scratch_bytes = 5},
        {.library_pick = true}};
    const struct {
        atdb_limits limits;
        uint32_t chosen;
    } cases[] = {
        {{0}, 0x3c},
        {{.allow = COARSE}, 0x3e},
        {{.forbid = RACY}, 0x30},
        {{.allow = RACY, .forbid = RACY | ATDB_NOTE_TENSOR_CORE}, 0x20},
        {{.limit_workspace = 1, .workspace_bytes = 100}, 0x3c},
        {{.limit_workspace = 1, .workspace_bytes = 99}, 0x30}, /* here the library would not race */
        {{.limit_workspace = 1}, 0x20},
        {{.limit_workspace = 1, .allow = RACY}, 0x28},
        {{.limit_scratch = 1, .scratch_bytes = 4}, 0x2c},
    };
    for (size_t i = 0; i < ATDB_COUNT(cases); i++)
        assert_int_equal(atdb_select(ranked, ATDB_COUNT(ranked), &ranked[2], &cases[i].limits),
                         cases[i].chosen);
    assert_int_equal(atdb_select(ranked, 2, NULL, &cases[0].limits), 0);
}

static void test_each_kinds_table_of_fields_matches_its_message(void **state)
{
    (void)state;
    for (atdb_kind kind = 0; kind < ATDB_KINDS; kind++) {
        if (!atdb_kind_is_problem(kind))
            continue;
        const atdb_fields *fields = atdb_problem_kinds[kind]->fields;
        const ProtobufCMessageDescriptor *message =
            protobuf_c_message_descriptor_get_field(&atdb__problem__descriptor, kind)->descriptor;
        for (unsigned i = 0; i < message->n_fields; i++) {
            const char *member = "(no field has this number)";
            for (size_t j = 0; j < fields->count; j++)
                if (fields->items[j].number == message->fields[i].id)
                    member = fields->items[j].member;
            assert_string_equal(member, message->fields[i].name);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_impossible_problems_are_refused_by_field),
        cmocka_unit_test(test_unused_bytes_do_not_make_problems_differ),
        cmocka_unit_test(test_operands_have_the_shapes_that_blas_and_cudnn_expect),
        cmocka_unit_test(test_descriptions_leave_out_defaults),
        cmocka_unit_test(test_the_schema_numbers_its_enums_as_the_headers_do),
        cmocka_unit_test(test_versions_are_read_in_both_forms),
        cmocka_unit_test(test_like_cards_share_an_identifier_and_unreadable_ones_hold_nothing),
        cmocka_unit_test(test_only_well_formed_utf8_is_valid),
        cmocka_unit_test(test_selection_grants_only_what_the_caller_or_the_library_would),
        cmocka_unit_test(test_each_kinds_table_of_fields_matches_its_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
