/* Problem lists: files as people save them read like clean ones, and what we print reads back. */
#include "base/number.h"
#include "formats/lists/list.h"
#include "problem/normalise.h"
#include "problem/problem.h"
#include "tests/support/check.h"
#include "tests/support/files.h"
#include "tests/support/messages.h"

#include <unistd.h>

#define HEADER "name,transa,transb,m,n,k,dtype\n"
#define CLEAN HEADER "é,T,N,8192,16,768,bf16\n"

static atdb_list parse(atdb_bytes bytes)
{
    atdb_error err;
    atdb_list list = {0};
    if (atdb_list_parse(&list, bytes, &err) != ATDB_OK)
        test_fail("%s, in: %.*s", err.message, (int)bytes.size, bytes.data);
    return list;
}

static void assert_same_list(const atdb_list *expected, atdb_bytes bytes)
{
    atdb_list list = parse(bytes);
    assert_int_equal(list.count, expected->count);
    for (size_t i = 0; i < list.count; i++) {
        assert_memory_equal(&list.items[i].problem, &expected->items[i].problem,
                            sizeof(atdb_problem));
        assert_string_equal(list.items[i].name, expected->items[i].name);
        assert_int_equal(list.items[i].count, expected->items[i].count);
    }
    atdb_list_free(&list);
}

static void test_files_as_people_save_them_read_like_the_clean_one(void **state)
{
    (void)state;
    const char *saved[] = {
        "\xef\xbb\xbfname,transa,transb,m,n,k,dtype\r\né,T,N,8192,16,768,bf16\r\n\x1a",
        "name,transa,transb,m,n,k,dtype\ré,T,N,8192,16,768,bf16",
        "# Shapes\n\nSome prose, 1 2 3.\n\n| **name** | transa | m | n | k | dtype "
        "|\n|:--|---|--:|--:|--:|-|\n"
        "| é | T | 8,192 | 16 | 768 | `bf16` |\n\nMore prose.\n",
        "name,tokens,in_features,out_features,dtype\né,16,768,8192,bf16\n",
        "name,order,transb,m,n,k,dtype\né,row-major,T,16,8192,768,bf16\n",
        "sep=;\nName;TransA;TransB;M;N;K;DType\né;t;n;8.192;16,0;768;BF16\n",
        "name\ttransa\ttransb\tm\tlda\tn\tk\tdtype\né\tT\tN\t8,192\t\t16\t768\tbfloat16\n",
        "Shapes, for GPT-2; 2024,,\n\n,,,\n K , Data Type ,Trans A,N,M,name\n\n "
        "768.0,torch.bfloat16,true,16,\"8,192\",\u00a0é\n,,,,,\n",
        ",name,trans_a,m,n,k,dtype,Remarks,,\n0,é,1,8.192E+03,+16,768,CUDA_R_16BF,\"two\nlines\",,"
        "\n",
        "# name,transa,m,n,k,dtype,batch\n# old,T,1,1,1,fp16\né,CUBLAS_OP_T,8 "
        "192,16,768,jnp.bfloat16\n",
        "{\"name\":\"é\",\"transa\":\"T\",\"m\":8192,\"n\":\"16\",\"k\":768.0,\"dtype\":\"bf16\","
        "\"lda\":null}",
        "[\r\n {\"Name\": \"\\u00e9\", \"transA\": true,\r\n \"M\": 8192, \"N\": 16, \"K\": 768, "
        "\"aType\": \"BF16\"}\r\n]\r\n",
    };
    atdb_list clean = parse(test_bytes_of(CLEAN));
    const atdb_gemm *gemm = &clean.items[0].problem.gemm;
    assert_true(gemm->m == 8192 && gemm->n == 16 && gemm->k == 768 && gemm->trans_a &&
                !gemm->trans_b && gemm->a_type == ATDB_BF16);
    for (size_t i = 0; i < ATDB_COUNT(saved); i++)
        assert_same_list(&clean, test_bytes_of(saved[i]));
    atdb_list_free(&clean);
}

static void test_each_field_means_what_it_says(void **state)
{
    (void)state;
    const struct {
        const char *text, *description;
    } cases[] = {
        {"m,n,k,dtype\n1,2,3,half", "fp16 NN 1x2x3"},
        {"m,n,k,dtype,beta,bias\n1,2,3,tf32,-0.5,yes", "tf32 NN 1x2x3 bias beta"},
        {"m,n,k,dtype,beta,bias\n1,2,3,double,0.0,0", "fp64 NN 1x2x3"},
        {"m,n,k,dtype,d_type,ldc,ldd,out_of_place\n1,2,3,bf16,float,4,5,true",
         "bf16>fp32 NN 1x2x3 out_of_place ldc=4 ldd=5"},
        {"m,n,k,dtype,d-type\n1,2,3,bf16,float", "bf16>fp32 NN 1x2x3"},
        {"m,n,k,dtype,order,lda,align_b\n1,2,3,bf16,row,5,8", "bf16 NN 2x1x3 align_a=8 ldb=5"},
        {"m,n,k,dtype,batch,stride_a,stride_b,align_c\n1,2,3,fp16,4,0,7,8",
         "fp16 NN 1x2x3 batch=4 stride_a=0 stride_b=7 align_c=8"},
        {"n,c,w,k,s,pad,dtype,layout\n1,2,9,4,3,1,fp16,nlc",
         "fp16 fwd nhwc 1x2x1x9 k=4 filter=1x3 pad=0x1"},
        {"n,c,h,w,k,r,s,stride_w,stride,dtype\n1,2,8,9,4,1,3,3,2,fp16",
         "fp16 fwd nchw 1x2x8x9 k=4 filter=1x3 stride=2x3"},
        {"n,c,d,h,w,k,t,r,s,stride_d,pad_h,dilation_w,direction,dtype\n1,2,7,8,9,4,1,2,3,2,1,2,bwd_"
         "data,tf32",
         "tf32 dgrad nchw 1x2x7x8x9 k=4 filter=1x2x3 pad=0x1x0 stride=2x1x1 dilation=1x1x2"},
        {"{\"gemm\":{\"m\":\"1\",\"n\":2,\"k\":3,\"aType\":\"FP16\"}}", "fp16 NN 1x2x3"},
        {"{\"hash\":\"ab\",\"problem\":{\"m\":1,\"n\":2,\"k\":3,\"dtype\":\"fp16\"}}",
         "fp16 NN 1x2x3"},
    };
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        char text[ATDB_DESCRIPTION_BYTES];
        atdb_list list = parse(test_bytes_of(cases[i].text));
        atdb_problem_describe(&list.items[0].problem, text, sizeof text);
        assert_string_equal(text, cases[i].description);
        atdb_list_free(&list);
    }
}

static void test_no_two_fields_share_a_name(void **state)
{
    (void)state;
    for (size_t i = 0; i < atdb_column_count; i++) {
        char *names = test_requote("%s %s", atdb_columns[i].name, atdb_columns[i].first->aliases);
        for (const char *name; (name = strsep(&names, " ")) && *name;)
            assert_ptr_equal(atdb_column_find(name), &atdb_columns[i]);
    }
}

static void test_what_is_wrong_or_ambiguous_gets_its_line_and_cause(void **state)
{
    (void)state;
    const struct {
        const char *text, *cause;
    } cases[] = {
        {"", "holds no problems"},
        {HEADER, "holds no problems"},
        {"a,T,N,1,2,3,bf16\n", "Those are: CSV or a Markdown table"},
        {"a,T,N,1,2,3,bf16\n" CLEAN, "line 1: this looks like a problem, but is above the header"},
        {"title\nm,n,k,dtype,bacth\n", "line 2: the column 'bacth'"},
        {"m,n,k,M,dtype\n", "line 1: columns 1 and 4 are both m"},
        {"m,n,k,,dtype\n1,2,3,4,fp16\n", "line 2: '4' is in column 4, which has no name"},
        {"m,n,k\n1,2,3\n", "line 2: dtype is missing"},
        {CLEAN "\r\n\"a\nb\",T,N,1,2,3,bf16\nc,T,N,8,192,2,3,bf16\n",
         "line 6: the row has 8 cells"},
        {CLEAN "b,T,N,1,2,76", "line 3: the file ends after 6 of the row's 7 cells"},
        {CLEAN "\"b,T,N,1,2,3,bf16\nc,T,N,1,2,3,bf16\n",
         "line 3: a quote is opened and never closed"},
        {HEADER "a,X,N,1,2,3,bf16\n", "line 2: transa is 'X'; it must be N or T"},
        {HEADER "a,T,N,1,2,3,int4\n", "line 2: dtype is 'int4'; it must be one of fp16, bf16, "
                                      "fp32, fp64, fp8_e4m3, fp8_e5m2, int8, int32, tf32"},
        {HEADER "a,T,N,1,2:,3,bf16\n", "line 2: n is '2:'; a range is FIRST:LAST or"},
        {HEADER "a,T,N,1,9:2,3,bf16\n", "line 2: n"},
        {HEADER "a,T,N,1,2:9:0,3,bf16\n", "line 2: a range's step is"},
        {"m,n,k,lda,dtype\n8,2,3,8:16,bf16\n", "line 2: lda cannot be a range here"},
        {HEADER "a,T,N,0,2,3,bf16\n", "line 2: m is 0; it must be at least 1"},
        {"m,n,k,dtype\n#N/A,2,3,fp16\n", "line 2: m is '#N/A'"},
        {"m,n,k,dtype\n#REF!,2,3,fp16\n", "line 2: m is '#REF!'"},
        {"m;n;k;dtype\n8,000;2;3;fp16\n", "thousands or decimals"},
        {"m,n,k,dtype,batch\n1,2,3,fp16,0\n", "batch is 0"},
        {"m,n,k,dtype,beta\n1,2,3,fp16,some\n", "beta is 'some'"},
        {"m,n,k,dtype,align_a\n1,2,3,fp16,4294967298\n", "the limit is 4294967295"},
        {"m,n,k,dtype,compute\n1,2,3,tf32,fp32\n", "contradicts the dtype tf32"},
        {"m,n,k,dtype,bias,epilogue\n1,2,3,fp16,1,none\n", "contradicts bias"},
        {"m,n,k,dtype,groups\n1,2,3,fp16,1\n", "a GEMM has no groups, and a convolution has no m"},
        {"kind,m,n,k,dtype\nconv,1,2,3,fp16\n", "a conv has no m"},
        {"n,c,h,w,k,r,s,dtype\n1,2,,9,4,3,3,fp16\n", "line 2: h is missing"},
        {"\n{\"m\":1,\"n\":2,\"k\":3,\"dtype\":\"fp16\"}\n\n{\"m\":1.5}", "line 4: m is '1.5'"},
        {"{\"m\":1,\n\"n\":}", "line 2: bad JSON"},
        {"{\"m\":1,\"M\":2}", "line 1: m is given twice"},
        {"{\"mm\":1}", "line 1: 'mm' is not a field"},
        {"{\"pad\":[1,2]}", "pad must be a single value"},
        {"[{\"m\":1,\"n\":2,\"k\":3,\"dtype\":\"fp16\"},", "ends inside an array"},
        {"PK\3\4...", "save the sheet as CSV"},
        {CLEAN "\r\xe9,T,N,1,2,3,bf16\n", "line 4: this is not UTF-8 text; save it as UTF-8"},
        {"\xff\xfem", "line 1: this is not UTF-8"},
        {"tokens,n,k,dtype\n1,2,3,fp16\n", "n does not go with tokens"},
        {"tokens,in_features,dtype\n1,2,fp16\n", "out_features is missing"},
        {"m,n,k,dtype,order\n1,2,3,fp16,c\n", "it must be col or row"},
        {"m,n,k,D Type\n1,2,3,fp32\n", "dtype is missing"},
    };
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        atdb_error err;
        atdb_list list = {0};
        if (atdb_list_parse(&list, test_bytes_of(cases[i].text), &err) == ATDB_OK)
            test_fail("not refused: %s", cases[i].text);
        assert_contains(err.message, cases[i].cause);
        atdb_list_free(&list);
    }
}

static void test_numbers_are_read_only_where_they_mean_one_thing(void **state)
{
    (void)state;
    enum { REFUSED = -99 };
    const struct {
        const char *text;
        int64_t with_point, with_comma;
    } cases[] = {
        {"8192", 8192, 8192},
        {"8,192", 8192, 8192},
        {"8.192", REFUSED, 8192},
        {"32,000", 32000, REFUSED},
        {"8.000", REFUSED, REFUSED},
        {"8192.000", 8192, 8192},
        {"1.048.576", 1048576, 1048576},
        {"8,192.00", 8192, 8192},
        {"8.192,0", 8192, 8192},
        {"8'192", 8192, 8192},
        {"8\u202f192", 8192, 8192},
        {"-3", -3, -3},
        {"007", 7, 7},
        {"0,192", REFUSED, REFUSED},
        {"8,19", REFUSED, REFUSED},
        {"8,192,0", REFUSED, REFUSED},
        {"1.5", REFUSED, REFUSED},
        {"7.680e+02", 768, 768},
        {"5.03E+04", REFUSED, REFUSED},
        {"1.25e1", REFUSED, REFUSED},
        {"1e", REFUSED, REFUSED},
        {"8k", REFUSED, REFUSED},
        {"0x10", REFUSED, REFUSED},
        {"-", REFUSED, REFUSED},
        {"9223372036854775808", REFUSED, REFUSED},
    };
    for (size_t i = 0; i < 2 * ATDB_COUNT(cases); i++) {
        int64_t value = REFUSED;
        atdb_number_parse(cases[i / 2].text, i % 2, "m", &value, NULL);
        if (value != (i % 2 ? cases[i / 2].with_comma : cases[i / 2].with_point))
            test_fail("%s was read as %lld", cases[i / 2].text, (long long)value);
    }
}

static void test_joined_workloads_keep_every_row(void **state)
{
    (void)state;
    char *gemm = test_read_file("bench/workloads/gemm.csv", NULL);
    char *conv = test_read_file("bench/workloads/conv_resnet50.csv", NULL);
    atdb_list list = parse(test_bytes_of(test_requote("%s\xef\xbb\xbf%s", gemm, conv)));
    assert_int_equal(list.count, 16 + 68);
    assert_int_equal(list.items[15].problem.gemm.m, 1024);
    assert_int_equal(list.items[16].problem.conv.filter[1], 7);
    atdb_list_free(&list);
    free(gemm);
    free(conv);
}

static void test_input_past_a_limit_is_refused(void **state)
{
    (void)state;
    atdb_error err;
    atdb_list list = {0};
    FILE *huge = tmpfile();
    require(huge && ftruncate(fileno(huge), ATDB_MAX_LIST_BYTES + 1) == 0);
    assert_int_equal(atdb_list_read(&list, huge, &err), ATDB_ERR_LIMIT);
    fclose(huge);
    const char *texts[] = {test_requote(HEADER "a%0400d,T,N,1,2,3,bf16\n", 0),
                           test_requote(HEADER "%02000000d\n", 0)};
    for (size_t i = 0; i < ATDB_COUNT(texts); i++)
        assert_int_equal(atdb_list_parse(&list, test_bytes_of(texts[i]), &err), ATDB_ERR_LIMIT);
}

static char *print_list(const atdb_list *list, bool as_json)
{
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    require(file);
    if (!as_json)
        atdb_list_write_csv(list, file);
    for (size_t i = 0; as_json && i < list->count; i++) {
        json_t *json = atdb_list_item_json(&list->items[i]);
        require(json_dumpf(json, file, 0) == 0 && fputc('\n', file) != EOF);
        json_decref(json);
    }
    require(fclose(file) == 0);
    return text;
}

static void assert_reads_back(const atdb_list *list)
{
    for (int as_json = 0; as_json < 2; as_json++) {
        char *text = print_list(list, as_json);
        assert_same_list(list, test_bytes_of(text));
        free(text);
    }
}

/* Sets members of the struct and not fields of the table, so that one the table lacks shows. */
static bool draw_problem(uint64_t *seed, atdb_problem *p)
{
    static const int64_t sizes[] = {1, 2, 4, 8, 64, 64, 1000, ATDB_STRIDE_SHARED};
    static const uint32_t smalls[] = {1, 1, 1, 2, 3, 4, 8};
    memset(p, 0, sizeof *p);
    bool gemm = test_random(seed, 2);
    if (gemm)
        *p = (atdb_problem){ATDB_KIND_GEMM, .gemm = {.m = 2,
                                                     .n = 3,
                                                     .k = 4,
                                                     .batch = (int64_t)test_random(seed, 3),
                                                     .a_type = ATDB_FP16}};
    else
        *p = (atdb_problem){ATDB_KIND_CONV, .conv = {.n = 1,
                                                     .c = 4,
                                                     .k = 8,
                                                     .input = {7, 8, 9},
                                                     .filter = {1, 2, 3},
                                                     .dtype = ATDB_FP32}};
    size_t first_small = gemm ? offsetof(atdb_gemm, trans_a) : offsetof(atdb_conv, dims);
    size_t end = gemm ? sizeof(atdb_gemm) : sizeof(atdb_conv);
    for (size_t at = sizeof(size_t), size = 0; at < end; at += size) {
        size = at < first_small ? sizeof *sizes : sizeof *smalls;
        const void *value = at < first_small
                                ? (const void *)&sizes[test_random(seed, ATDB_COUNT(sizes))]
                                : &smalls[test_random(seed, ATDB_COUNT(smalls))];
        if (test_random(seed, 4) == 0)
            memcpy((char *)&p->gemm + at, value, size);
    }
    return atdb_problem_normalise(p, NULL) == ATDB_OK;
}

static void test_whatever_is_printed_reads_back_the_same(void **state)
{
    (void)state;
    const char *names[] = {"",        "plain", "a,b;\"c\"", "=1+1", "'=x",
                           "'quoted", "#1",    "# x",       "m",    "日本"};
    atdb_error err;
    uint64_t seed = 7;
    for (int round = 0; round < 600; round++) {
        atdb_list list = {0};
        while (list.count <= (size_t)round % 4) {
            atdb_list_item item = {.name = names[test_random(&seed, ATDB_COUNT(names))],
                                   .count = 1 + (int64_t)test_random(&seed, 2)};
            if (draw_problem(&seed, &item.problem))
                assert_ok(atdb_list_add(&list, &item, &err));
        }
        assert_reads_back(&list);
        atdb_list_free(&list);
    }
}

static void test_names_stay_text_in_spreadsheets_and_terminals(void **state)
{
    (void)state;
    atdb_list list =
        parse(test_bytes_of(HEADER "=cmd(),T,N,1,2,3,tf32\n#2\033[2J\xc2\x9b.,N,N,1,2,3,half\n"));
    char *text = print_list(&list, false);
    assert_string_equal(text, "kind,name,transa,transb,m,n,k,dtype\n"
                              "gemm,'=cmd(),T,N,1,2,3,tf32\n"
                              "gemm,#2 [2J .,N,N,1,2,3,fp16\n");
    free(text);
    atdb_list_free(&list);
}

static void test_no_row_vanishes_for_a_hash_in_its_name(void **state)
{
    (void)state;
    atdb_list list =
        parse(test_bytes_of(HEADER "#qkv,T,N,1,2,3,bf16\n\"# of heads\",T,N,1,2,3,bf16\n"
                                   "# old,T,N,1,2,3,bf16\n#a remark\n"));
    assert_int_equal(list.count, 2);
    assert_string_equal(list.items[0].name, "#qkv");
    assert_string_equal(list.items[1].name, "# of heads");
    assert_int_equal(list.omitted.causes[0].count, 1);
    atdb_list_free(&list);
}

static void test_flags_fill_only_what_a_row_leaves_out(void **state)
{
    (void)state;
    const char *const flags[][2] = {{"dtype", "bf16"}, {"transa", "T"}, {"bias", "1"}};
    const char *const expected[] = {"bf16 TN 1x2x3 bias", "fp16 NN 1x2x3",
                                    "bf16 fwd nchw 1x2x1x9 k=4 filter=1x3 bias"};
    atdb_error err;
    atdb_problem_text defaults = {0};
    for (size_t i = 0; i < ATDB_COUNT(flags); i++)
        defaults.values[atdb_column_find(flags[i][0]) - atdb_columns] = flags[i][1];
    atdb_list list = {.defaults = &defaults};
    assert_ok(
        atdb_list_parse(&list,
                        test_bytes_of("M,N,K,dtype,transa,epilogue\n1,2,3\n1,2,3,half,N,none\n"
                                      "n,c,w,k,s\n1,2,9,4,3\n"),
                        &err));
    for (size_t i = 0; i < ATDB_COUNT(expected); i++) {
        char text[ATDB_DESCRIPTION_BYTES];
        atdb_problem_describe(&list.items[i].problem, text, sizeof text);
        assert_string_equal(text, expected[i]);
    }
    assert_false(list.has_bare_gemms);
    assert_int_equal(
        atdb_list_parse(&list, test_bytes_of("GemmTunableOp_Half_TN,tn_8_4_2\n"), &err),
        ATDB_ERR_INVALID);
    atdb_list_free(&list);
    list = parse(test_bytes_of("M,N,K,dtype\n1,2,3,half\n"));
    assert_true(list.has_bare_gemms);
    atdb_list_free(&list);
}

static void test_ranges_are_read_and_read_back(void **state)
{
    (void)state;
    const struct {
        const char *text, *description;
    } cases[] = {
        {"m,n,k,dtype\n8,1:8192,3,bf16", "bf16 NN 8x[1:8192]x3"},
        {"m,n,k,dtype\n8,\"8 : 1,001 : 8\",3,bf16", "bf16 NN 8x[8:1000:8]x3"},
        {"m,n,k,dtype\n8,5:5,3,bf16", "bf16 NN 8x5x3"},
        {"tokens,in_features,out_features,dtype\n2:9,16,32,bf16", "bf16 TN 32x[2:9]x16"},
        {"order,m,n,k,dtype\nrow,2:9,16,32,bf16", "bf16 NN 16x[2:9]x32"},
        {"n,c,h,w,k,r,s,dtype\n1:4,2,8:20,9:30,4,1,3,fp16",
         "fp16 fwd nchw [1:4]x2x[8:20]x[9:30] k=4 filter=1x3"},
    };
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        char text[ATDB_DESCRIPTION_BYTES];
        atdb_list list = parse(test_bytes_of(cases[i].text));
        atdb_problem_describe(&list.items[0].problem, text, sizeof text);
        assert_string_equal(text, cases[i].description);
        assert_reads_back(&list);
        atdb_list_free(&list);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_files_as_people_save_them_read_like_the_clean_one),
        cmocka_unit_test(test_each_field_means_what_it_says),
        cmocka_unit_test(test_no_two_fields_share_a_name),
        cmocka_unit_test(test_what_is_wrong_or_ambiguous_gets_its_line_and_cause),
        cmocka_unit_test(test_numbers_are_read_only_where_they_mean_one_thing),
        cmocka_unit_test(test_joined_workloads_keep_every_row),
        cmocka_unit_test(test_input_past_a_limit_is_refused),
        cmocka_unit_test(test_whatever_is_printed_reads_back_the_same),
        cmocka_unit_test(test_names_stay_text_in_spreadsheets_and_terminals),
        cmocka_unit_test(test_no_row_vanishes_for_a_hash_in_its_name),
        cmocka_unit_test(test_flags_fill_only_what_a_row_leaves_out),
        cmocka_unit_test(test_ranges_are_read_and_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
