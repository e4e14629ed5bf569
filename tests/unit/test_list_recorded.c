/* Problem lists that frameworks record: TunableOp's files and cuBLASLt's trace. */
#include "formats/lists/list.h"
#include "problem/problem.h"
#include "tests/support/exchange.h"

#define HEAD(function) "[2026-01-01 10:00:00][cublasLt][7][Trace][" function "] "
#define OPERANDS(a)                                                                                \
    "A=" a " Adesc=[type=R_16BF rows=32 cols=16 ld=32] B=0X200 Bdesc=[type=R_16BF rows=32 cols=8 " \
    "ld=40] C=0X300 Cdesc=[type=R_16BF rows=16 cols=8 ld=16] D=0X300 Ddesc=[type=R_16BF rows=16 "  \
    "cols=8 ld=16] "
#define LAUNCH(function, a, more, beta)                                                            \
    HEAD(function)                                                                                 \
    OPERANDS(a)                                                                                    \
    "computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transa=OP_T" more                        \
    "] algo=[algoId=66] workSpaceSizeInBytes=0 beta=" beta " outOfPlace=0 stream=0X0"
#define PLAIN LAUNCH("cublasLtMatmul", "0X100", "", "0")
#define PLAIN_READ "bf16 TN 16x8x32 ldb=40"

/* A line for each problem and for each cause of leaving some out, or else the error. */
static const char *summary_of(atdb_bytes file)
{
    static char text[4096];
    atdb_error err;
    atdb_list list = {0};
    *text = '\0';
    if (atdb_list_parse(&list, file, &err) != ATDB_OK)
        atdb_append(text, sizeof text, "%s", err.message);
    bool failed = *text;
    for (size_t i = 0; !failed && i < list.count; i++) {
        char problem[ATDB_DESCRIPTION_BYTES];
        atdb_problem_describe(&list.items[i].problem, problem, sizeof problem);
        atdb_append(text, sizeof text, "%d %s\n", (int)list.items[i].count, problem);
    }
    for (size_t i = 0; !failed && i < list.omitted.count; i++)
        atdb_append(text, sizeof text, "-%d %s\n", (int)list.omitted.causes[i].count,
                    list.omitted.causes[i].what);
    atdb_list_free(&list);
    return text;
}

#define assert_read(file, expected) assert_string_equal(summary_of(TEST_BYTES(file)), expected)

static void test_both_records_of_one_job_name_the_same_products(void **state)
{
    const char *const products[] = {"1 fp16 NN 128x128x64 batch=8\n", "1 fp32 NN 100x300x200\n",
                                    "1 fp64 NN 64x64x64\n", "1 tf32 NN 256x1024x512\n"};
    for (size_t i = 0; i < ATDB_COUNT(products); i++) {
        assert_contains(summary_of(test_content(*state, TEST_H100 "cublaslt_mixed.log")),
                        products[i]);
        assert_contains(summary_of(test_content(*state, TEST_H100 "tunableop_untuned_mixed.csv")),
                        products[i]);
    }
}

static void test_a_trace_is_found_among_other_output_and_folded(void **state)
{
    (void)state;
    assert_read(
        "{\"step\": 1}\n\0\x8d 40%|\xe2\x96" PLAIN "\r\n"
        "[t][cublasLt][7][Api][cublasLtMatmul] A=0X1\n" LAUNCH(
            "cublasLtMatmul", "0X104", " smCountTarget=100 epilogue=EPILOGUE_BIAS biasPointer=0x10",
            "?") "\n" HEAD("cublasLtMatmul") "A=0X100 Adesc=[type=R_16BF rows=3" PLAIN
                                             "loss 2.5\n" LAUNCH("cublasLtTSTMatmul", "0X900",
                                                                 " smCountTarget=132", "0") "\n",
        "3 " PLAIN_READ
        "\n1 bf16 TN 16x8x32 bias beta sm_target=100 align_a=4 ldb=40 align_bias=16\n"
        "-1 lines that are cut off or garbled\n");
}

static void test_a_line_cut_anywhere_is_never_another_product(void **state)
{
    (void)state;
    const char *log = PLAIN "\n" LAUNCH("cublasLtMatmul", "0X100", " smCountTarget=64", "0.5");
    for (size_t size = strlen(PLAIN); size <= strlen(log); size++) {
        const char *rest =
            summary_of((atdb_bytes){(const uint8_t *)log, size}) + strlen("1 " PLAIN_READ "\n");
        if (*rest && *rest != '-')
            assert_string_equal(rest, "1 bf16 TN 16x8x32 beta sm_target=64 ldb=40\n");
    }
}

static void test_what_we_do_not_model_is_counted(void **state)
{
    (void)state;
    assert_read(PLAIN "\n" LAUNCH("cublasLtMatmul", "0X100", " later=0x10", "0") "\n" LAUNCH(
                    "cublasLtMatmul", "0X100", " later=0x20",
                    "0") "\n" LAUNCH("cublasLtMatmul", "0X100", " epilogue=EPILOGUE_LATER", "0"),
                "1 " PLAIN_READ "\n-2 GEMMs with later, which we do not model\n"
                "-1 GEMMs with epilogue=EPILOGUE_LATER, which we do not model\n");
    assert_read(
        "GemmTunableOp_c10::complex<float>_NN,nn_1_2_3\nGemmTunableOp_Half_NN,nn_1_2_3_ld_1_3_1_"
        "new_1\n",
        "it holds no problems. Left out: rows of GemmTunableOp_c10::complex<float>, which we do "
        "not model (1); rows with parameters that we do not know (1)");
}

static void test_fp8_is_read_with_one_scale_for_each_input(void **state)
{
#define SCALED(type, rest)                                                                         \
    "ScaledGemmTunableOp_Float8_" type                                                             \
    "_Float8_e4m3fn_BFloat16_TN,tn_2048_512_1024_ld_1024_1024_2048_" rest "\n"
    atdb_error err;
    atdb_list list = {0};
    assert_ok(atdb_list_parse(&list, test_content(*state, TEST_H100 "cublaslt_mixed.log"), &err));
    assert_true(list.count == 6 && !list.omitted.count);
    assert_ok(atdb_list_parse(
        &list,
        TEST_BYTES(SCALED("e4m3fn", "rw_0_bias_None") SCALED("e5m2", "rw_0_bias_BFloat16")
                       SCALED("e4m3fn", "rw_2_bias_None") SCALED("e4m3fn", "rw_0_bias_Half")
                           SCALED("e4m3fnuz", "rw_0_bias_None")),
        &err));
    assert_int_equal(list.count, 8);
    const atdb_gemm *logged = &list.items[0].problem.gemm;
    const atdb_gemm *biased = &list.items[7].problem.gemm;
    assert_true(logged->scaled && logged->a_type == ATDB_FP8_E4M3 && logged->out_of_place);
    assert_memory_equal(logged, &list.items[6].problem.gemm, sizeof *logged);
    assert_true(biased->a_type == ATDB_FP8_E4M3 && biased->b_type == ATDB_FP8_E5M2 &&
                biased->epilogue == ATDB_EPILOGUE_BIAS);
    assert_int_equal(list.items[4].problem.gemm.epilogue, ATDB_EPILOGUE_GELU_BIAS);
    atdb_list_free(&list);
}

static void test_tunableop_rows_of_any_version_are_products(void **state)
{
    (void)state;
    assert_read("Validator\tPT_VERSION\t2.4.0\nGemmTunableOp_Half_TN\ttn_8_4_2\tDefault\tinf\n"
                "GEMMTUNABLEOP_HALF_TN\tTN_8_4_2_LD_2_2_8\tDefault\t1\n"
                "GemmAndBiasTunableOp_float_NT\tnt_8_4_2_ld_9_4_8\tDefault\t1\n"
                "GemmStridedBatchedTunableOp_BFloat16_NN\tnn_8_1_2_B_3_ld_8_64_1\tDefault\t1\n",
                "2 fp16 TN 8x4x2\n1 fp32 NT 8x4x2 bias lda=9\n1 bf16 NN 8x1x2 batch=3\n");
    assert_contains(summary_of(TEST_BYTES("Validator,A,1\nGemmTunableOp_Half_TN,tn_8_4_2_ld_2\n")),
                    "line 2: ");
    assert_contains(summary_of(TEST_BYTES("GemmTunableOp_Half_TN,nn_8_4_2\n")), "line 1: ");
    assert_read("Shapes,of,today\nRenamed,,nn_1_2_3\n,GemmTunableOp_Half_TN,,tn_8_4_2\n",
                "1 fp16 TN 8x4x2\n-1 rows of Renamed, which we do not model\n");
    assert_contains(summary_of(TEST_BYTES("GemmTunableOp_Half_TN,tn_8_4_2,,0.5\n")),
                    "cell 3 is '0.5'");
    assert_read("name,m,n,k,dtype\nGemmTunableOp_Half_TN,8,4,2,fp16\n", "1 fp16 NN 8x4x2\n");
}

static void test_rows_of_current_pytorch_are_read_whole(void **state)
{
    (void)state;
#define BIASED "GemmAndBiasTunableOp_Half_TN,tn_8_4_2_ld_2_2_8"
    assert_read(BIASED "_act_GELU\n" BIASED "_bias_None\n" BIASED "_act_RELU_bias_None\n" BIASED
                       ",BLAS_PARAMS: - { function: matmul, c_type: f16_r, activation: RELU }\n"
                       "GemmTunableOp_Half_TN,tn_8_*_2_ld_2_2_8\n",
                "1 fp16 TN 8x4x2 gelu_bias\n1 fp16 TN 8x4x2 beta\n1 fp16 TN 8x4x2 relu beta\n"
                "1 fp16 TN 8x4x2 relu_bias\n-1 rows with * for a size, which name no one GEMM\n");
    assert_read(
        "GemmStridedBatchedTunableOp_Half_NN,nn_8_4_2_B_3_ld_8_2_8,BLAS_PARAMS: - { stride_a: 0, "
        "stride_b: 16, stride_c: 32, stride_d: 32, beta: 0.5000 }\n",
        "1 fp16 NN 8x4x2 batch=3 beta stride_a=0 stride_b=16\n");
    assert_contains(summary_of(TEST_BYTES(BIASED ",BLAS_PARAMS: - { M: 8\n")), "cut off");
    atdb_error err;
    atdb_list list = {0};
    assert_ok(atdb_list_parse(
        &list,
        TEST_BYTES(SCALED("e5m2", "a_Float8_e4m3fn_b_Float8_e5m2_c_BFloat16_as_Float_bs_Float_ast_"
                                  "0_bst_0_dscale_0_fast_1_bias_None")),
        &err));
    const atdb_gemm *gemm = &list.items[0].problem.gemm;
    assert_true(gemm->scaled && gemm->fast_accum && gemm->b_type == ATDB_FP8_E5M2);
    atdb_list_free(&list);
}

static void test_a_trace_needs_no_timestamps_and_may_be_row_major(void **state)
{
    (void)state;
#define ROW_MAJOR(name, rows, columns, ld)                                                         \
    name "=0X100 " name "desc=[type=R_16BF rows=" #rows " cols=" #columns " ld=" #ld               \
         " order=ORDER_ROW] "
    assert_read("[cublasLt][7][Trace][cublasLtMatmul] " ROW_MAJOR("A", 8, 32, 40)
                    ROW_MAJOR("B", 16, 32, 32) ROW_MAJOR("C", 8, 16, 16) ROW_MAJOR(
                        "D", 8, 16, 16) "computeDesc=[computeType=COMPUTE_32F scaleType=R_32F "
                                        "transb=OP_T] beta=0 outOfPlace=0\n" PLAIN,
                "2 " PLAIN_READ "\n");
}

static void test_fp8_is_read_with_scales_by_row_or_block_and_as_an_output(void **state)
{
    (void)state;
#define ON_CUDA(output, rest)                                                                      \
    SCALED("e4m3fn", "a_Float8_e4m3fn_b_Float8_e4m3fn_c_" output "_as_Float_bs_Float_" rest)
#define TRACED(output, rest)                                                                       \
    "[cublasLt][1][Trace][cublasLtMatmul] A=0X100 Adesc=[type=R_8F_E4M3 rows=1024 cols=2048 "      \
    "ld=1024] B=0X200 Bdesc=[type=R_8F_E4M3 rows=1024 cols=512 ld=1024] C=0X300 "                  \
    "Cdesc=[type=R_16BF rows=2048 cols=512 ld=2048] D=0X300 Ddesc=[type=" output " rows=2048 "     \
    "cols=512 ld=2048] computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transa=OP_T "          \
    "aScalePointer=0x400 bScalePointer=0x500 " rest "] beta=0 outOfPlace=0 stream=0X0\n"
#define LISTED(columns, cells) "transa,m,n,k,dtype," columns "\nT,2048,512,1024,e4m3," cells "\n"
    static const struct {
        const char *text;
        atdb_gemm fp8;
    } cases[] = {
        {SCALED("e4m3fn", "rw_1_bias_None"),
         {.a_scaling = ATDB_SCALING_ROW, .b_scaling = ATDB_SCALING_ROW}},
        {ON_CUDA("BFloat16", "ast_5_bst_4_dscale_0_fast_0_bias_None"),
         {.a_scaling = ATDB_SCALING_BLOCK_128X128, .b_scaling = ATDB_SCALING_BLOCK_1X128}},
        {ON_CUDA("Float8_e4m3fn", "ast_0_bst_0_dscale_1_fast_0_bias_None"),
         {.c_type = ATDB_FP16, .d_scaled = 1}},
        {ON_CUDA("Float8_e4m3fn", "ast_0_bst_0_dscale_0_fast_0_bias_BFloat16"),
         {.c_type = ATDB_BF16}},
        {TRACED("R_16BF", "aScaleMode=OUTER_VEC_32F bScaleMode=OUTER_VEC_32F"),
         {.a_scaling = ATDB_SCALING_ROW, .b_scaling = ATDB_SCALING_ROW}},
        {TRACED("R_16BF", "aScaleMode=VEC128_32F bScaleMode=BLK128x128_32F"),
         {.a_scaling = ATDB_SCALING_BLOCK_1X128, .b_scaling = ATDB_SCALING_BLOCK_128X128}},
        {TRACED("R_8F_E4M3", "dScalePointer=0x600 amaxDPointer=0x700"),
         {.c_type = ATDB_BF16, .d_scaled = 1, .amax = 1}},
        {LISTED("A Scaling,B Scaling", "RowWise,per-row"),
         {.a_scaling = ATDB_SCALING_ROW, .b_scaling = ATDB_SCALING_ROW}},
        {LISTED("a_scaling,b_scaling", "row,column"),
         {.a_scaling = ATDB_SCALING_ROW, .b_scaling = ATDB_SCALING_ROW}},
        {LISTED("scaled,c_type,d_type,d_scaled", "1,fp16,e4m3,1"),
         {.c_type = ATDB_FP16, .d_scaled = 1}},
        {"order,transb,m,n,k,dtype,a_scaling,b_scaling\nrow,T,512,2048,1024,e4m3,1x128,128x128\n",
         {.a_scaling = ATDB_SCALING_BLOCK_128X128, .b_scaling = ATDB_SCALING_BLOCK_1X128}},
    };
    for (size_t i = 0; i < ATDB_COUNT(cases); i++) {
        atdb_error err;
        atdb_list list = {0};
        assert_ok(atdb_list_parse(
            &list, (atdb_bytes){(const uint8_t *)cases[i].text, strlen(cases[i].text)}, &err));
        assert_int_equal(list.count, 1);
        const atdb_gemm *gemm = &list.items[0].problem.gemm;
        assert_true(gemm->scaled && gemm->trans_a && gemm->m == 2048);
        assert_int_equal(gemm->d_type, cases[i].fp8.c_type ? ATDB_FP8_E4M3 : ATDB_BF16);
        assert_memory_equal(&gemm->a_scaling, &cases[i].fp8.a_scaling,
                            sizeof *gemm - offsetof(atdb_gemm, a_scaling));
        atdb_list_free(&list);
    }
    assert_contains(summary_of(TEST_BYTES(TRACED("R_16BF", "aScaleMode=VEC32_UE8M0"))),
                    "aScaleMode=VEC32_UE8M0");
    assert_contains(
        summary_of(TEST_BYTES(ON_CUDA("BFloat16", "ast_3_bst_3_dscale_0_fast_0_bias_None"))),
        "a scaling or a bias");
    assert_contains(summary_of(TEST_BYTES(LISTED("a_scaling", "row"))), "b_scaling is tensor");
    assert_contains(summary_of(TEST_BYTES(LISTED("a_scaling,b_scaling", "128x128,128x128"))),
                    "one block_1x128");
    assert_contains(summary_of(TEST_BYTES(LISTED("a_scaling,b_scaling,transb", "1x128,1x128,T"))),
                    "stored along k");
    assert_contains(summary_of(TEST_BYTES(LISTED("a_scaling,b_scaling,out_dtype", "row,row,e4m3"))),
                    "nor an FP8 output");
    assert_contains(summary_of(TEST_BYTES(LISTED("amax", "1"))), "only an FP8 output");
    assert_contains(summary_of(TEST_BYTES(LISTED("out_dtype,beta", "e4m3,1"))),
                    "beta other than 0");
    assert_contains(summary_of(TEST_BYTES(LISTED("out_dtype,c_dtype", "e4m3,fp32"))),
                    "fp16 or bf16");
    assert_contains(summary_of(TEST_BYTES(LISTED("out_dtype,c_dtype", "fp16,bf16"))),
                    "the output's type");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_both_records_of_one_job_name_the_same_products,
                                        test_daemon_prepare, test_daemon_teardown),
        cmocka_unit_test_setup_teardown(test_fp8_is_read_with_one_scale_for_each_input,
                                        test_daemon_prepare, test_daemon_teardown),
        cmocka_unit_test(test_a_trace_is_found_among_other_output_and_folded),
        cmocka_unit_test(test_a_line_cut_anywhere_is_never_another_product),
        cmocka_unit_test(test_what_we_do_not_model_is_counted),
        cmocka_unit_test(test_tunableop_rows_of_any_version_are_products),
        cmocka_unit_test(test_rows_of_current_pytorch_are_read_whole),
        cmocka_unit_test(test_a_trace_needs_no_timestamps_and_may_be_row_major),
        cmocka_unit_test(test_fp8_is_read_with_scales_by_row_or_block_and_as_an_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
