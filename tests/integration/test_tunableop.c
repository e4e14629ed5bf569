/* TunableOp's files in and out, our winners as its rows, and its rows as seeds. */
#include "store/seeds.h"
#include "tests/support/exchange.h"
#include "tests/support/messages.h"
#include "tests/support/samples.h"

#define EXPORT(status, ...) ATDB(status, "export", "-", "--format=tunableop", __VA_ARGS__)
#define JOB                                                                                        \
    "Validator,CUBLASLT_VERSION,130100\nValidator,CUDA_DEVICE,9.0:Test GPU\n"                      \
    "Validator,PT_VERSION,2.14.1\n"
#define ROW(m) "GemmTunableOp_BFloat16_NN,nn_" #m "_64_64_ld_" #m "_64_" #m
#define SOLUTION(tile)                                                                             \
    ",Gemm_Cublaslt_id_66_tile_" #tile                                                             \
    "_stages_2_splitk_1_red_0_swizzle_5_custom_6_inner_7_cluster_8"
#define ROCM                                                                                       \
    "Validator,GCN_ARCH_NAME,gfx942:sramecc+:xnack-\nValidator,PT_VERSION,2.4.0\n"                 \
    "GemmTunableOp_Half_TN,tn_1_2_3,Gemm_Rocblas_-7,inf\n"                                         \
    "GemmTunableOp_Half_TN,tn_1_2_3,1219,1.262\n"                                                  \
    "GemmTunableOp_Half_TN,tn_1_2_3,Default,0.5\n"                                                 \
    "GemmTunableOp_c10::complex<float>_NN,nn_1_2_3,Default,1e-05,BLAS_PARAMS: { M: 1,  N: 2 }\n"   \
    "LaterOp,any,thing\n"

static void test_every_row_and_validator_comes_back(void **state)
{
    ATDB(0, "import", FILE_OF(ROCM));
    assert_string_equal(EXPORT(0, "--device=gfx942").out, ROCM);
    ATDB(0, "import", TEST_H100 "tunableop_results_gpt2.csv");
    const char *rows = EXPORT(0, "--device=PyTorch 2.11.0").out;
    char *rest = (char *)test_content(*state, TEST_H100 "tunableop_results_gpt2.csv").data;
    assert_int_equal(strlen(rows), strlen(rest));
    while (rest)
        assert_contains(rows, test_format(*state, "%s\n", strsep(&rest, "\n")));
}

static void test_a_spreadsheets_copy_is_the_same_file(void **state)
{
    ATDB(
        0, "import",
        FILE_OF("\xef\xbb\xbfMy run;;;\r\n\r\n\"GemmTunableOp_Half_TN\"; tn_1_2_3 ;Default;0,25\r\n"
                ";;;\r\nvalidator;PT_VERSION;2.4.0;\r\n"));
    assert_string_equal(
        EXPORT(0, "--json").out,
        "Validator,PT_VERSION,2.4.0\nGemmTunableOp_Half_TN,tn_1_2_3,Default,0.25\n");
}

static void test_a_row_with_another_delimiter_is_refused(void **state)
{
    const char *path =
        FILE_OF(ROW(8) ",Default,1\n"
                       "GemmTunableOp_Half_NN;nn_8_8_8_ld_8_8_8;Default;0,nn_,Default,1\n");
    assert_contains(ATDB(1, "import", path).err, "line 2: cell 1 is 'GemmTunableOp_Half_NN;nn_8");
    path = FILE_OF(ROW(8) ",Default,1\nPK\3\4TunableOp_Half_NN,nn_8_8_8_ld_8_8_8,Default,1\n");
    assert_contains(ATDB(1, "import", path).err, "line 2: cell 1 is 'PK");
}

static void test_validator_sets_and_devices_do_not_mix(void **state)
{
#define PLAIN "Validator,PT_VERSION,2.11.0\n" ROW(8) ",Default,1\n"
    ATDB(0, "import", FILE_OF(ROW(8) "\n"));
    assert_string_equal(EXPORT(0, "--json").out, ROW(8) "\n");
    ATDB(0, "import", FILE_OF(PLAIN), "--device=One", "--force");
    assert_contains(EXPORT(0, "--json").err, "left out 1: entries with layout untuned");
    ATDB(0, "import", FILE_OF(PLAIN), "--device=Two", "--force");
    ATDB(0, "import", FILE_OF(ROCM));
    assert_contains(EXPORT(1, "--scope=2.11.0").err, "scope PT_VERSION=2.11.0, device 'Two'");
    assert_string_equal(EXPORT(0, "--scope=PT_VERSION=2.4.0").out, ROCM);
    assert_string_equal(EXPORT(0, "--device=Two").out, PLAIN);

    assert_contains(ATDB(1, "import", FILE_OF(PLAIN ROW(9) ",Default,1,\"a,\"\"b\"\n")).err,
                    "line 3: a cell has a quotation mark");
    assert_contains(ATDB(1, "import", FILE_OF("Validator,A,\"\"\"b\"\n")).err, "or quotes");
    assert_contains(ATDB(1, "import", FILE_OF(PLAIN ROCM)).err, "line 4: PT_VERSION is both");
    assert_contains(ATDB(1, "import", FILE_OF(PLAIN ROW(9) SOLUTION(1))).err,
                    "line 3: the file ends inside");
#define CUT_ROW "GemmTunableOp_float_NN,nn_256_1024_512_ld_256_512_25"
    assert_contains(ATDB(1, "import", FILE_OF(CUT_ROW)).err, "line 1: the file ends inside");
    ATDB(0, "import", FILE_OF(CUT_ROW "6"));
    assert_contains(ATDB(1, "import", FILE_OF(JOB), "--device=B sm_9.0 80GiB 132SM").err,
                    "is for the device '9.0:Test GPU'");
}

static void store(test_daemon *daemon, test_sample sample, bool spare)
{
    Atdb__Record *record = test_record(&daemon->arena, sample).message;
#define CANDIDATE(tile, splits, more)                                                              \
    "{'recipe':{'lt':{'algorithm':66,'tile':" #tile ",'stages':2,'splitK':" #splits ","            \
    "'swizzle':5,'custom':6,'inner':7,'cluster':8}},'timeNs':" #tile "000," more "}"
    record->result = test_message(
        &atdb__result__descriptor,
        test_format(
            daemon,
            "{'candidates':[" CANDIDATE(1, 1, "'notes':['NONDETERMINISTIC']") "," CANDIDATE(
                1, 4,
                "'notes':[]") "," CANDIDATE(2, 1,
                                            "'workspaceBytes':2048") "," CANDIDATE(3, 1,
                                                                                   "'workspaceBytes"
                                                                                   "':"
                                                                                   "1024") "%s]}",
            spare ? "," CANDIDATE(4, 1, "'notes':[]") : ""));
    test_import(daemon, test_map(&(test_sample){.message = record}, 1));
}

static void test_only_rows_valid_for_the_job_are_written(void **state)
{
    atdb_problem misaligned = test_gemm(16, 64, 64);
    atdb_problem apart = test_gemm(24, 64, 64);
    misaligned.gemm.align_a = 2;
    apart.gemm.out_of_place = 1;
    const test_sample samples[] = {
        {.problem = test_gemm(8, 64, 64)}, {.problem = test_gemm(16, 64, 64)},
        {.problem = misaligned},           {.problem = apart},
        {.versions = {13, 130000, 0}},     {.device = "B sm_9.0 80GiB 132SM"}};
    for (size_t i = 0; i < ATDB_COUNT(samples); i++)
        store(*state, samples[i], false);
    ATDB(0, "import", FILE_OF(JOB ROW(32) SOLUTION(9) ",1\n"));
    const char *job = test_format(*state, "--validators=%s", FILE_OF(JOB));

    test_output output = EXPORT(0, job, "--assume-aligned", "--workspace=2KiB");
    assert_string_equal(output.out, JOB ROW(8) SOLUTION(2) ",0.002\n");
    const char *const causes[] = {"of another device", "of another cuBLASLt", "has no name for",
                                  "also called misaligned", "we have not verified"};
    for (size_t i = 0; i < ATDB_COUNT(causes); i++)
        assert_contains(output.err, causes[i]);
    assert_string_equal(EXPORT(0, job, "--assume-aligned", "--workspace=2047").out,
                        JOB ROW(8) SOLUTION(3) ",0.003\n");
    assert_contains(EXPORT(1, job, "--assume-aligned", "--workspace=0").err,
                    "within the workspace that sums in one pass (1)");
    assert_contains(EXPORT(1, job).err, "give --workspace");
    assert_contains(EXPORT(1, "--validators=PT_VERSION=2.9.1", "--workspace=0").err, "takes 2.14");
    assert_contains(
        EXPORT(1, "--validators=PT_VERSION=2.14.0,CUBLASLT_VERSION=130100", "--workspace=0").err,
        "choose by --device");

    ATDB(0, "deny", "--device", TEST_DEVICE, "--cublaslt=13.1.0", "--whole", "algorithm=66");
    assert_contains(EXPORT(1, job, "--assume-aligned", "--workspace=2KiB").err,
                    "no plain configuration");
}

static void test_imported_rows_are_seeds_and_never_answers(void **state)
{
    test_daemon *daemon = *state;
    atdb_error err;
    ATDB(0, "import", FILE_OF(JOB ROW(8) SOLUTION(11) ",1\n" ROW(16) SOLUTION(12) ",1\n"));
    ATDB(0, "import", FILE_OF(JOB ROW(8) SOLUTION(13) ",1\n"), "--device=Another GPU", "--force");
    ATDB(1, "lookup", FILE_OF(ROW(8) "\n"), "--strict", "--device", TEST_DEVICE,
         "--cublaslt=13.1.0");
    test_daemon_stop(daemon);

    atdb_store *opened = NULL;
    Atdb__Task task = ATDB__TASK__INIT;
    atdb_record wanted =
        test_record(&daemon->arena, (test_sample){.problem = test_gemm(8, 64, 64)});
    assert_ok(atdb_store_open(daemon->db.text, &opened, &err));
    assert_ok(atdb_store_seed(opened, &daemon->arena, TEST_DEVICE, &wanted.key, &task, &err));
    atdb_store_close(opened);
    assert_int_equal(task.n_seeds, 1);
    atdb_recipe seed = atdb_recipe_decode(task.seeds[0]);
    atdb_recipe expected = atdb_recipe_of_lt(&(atdb_lt_config){66, 11, 2, 1, 0, 5, 6, 7, 8});
    assert_true(atdb_recipe_equal(&seed, &expected));
}

static void test_by_default_no_row_can_skip_a_product(void **state)
{
    atdb_problem biased = test_gemm(8, 64, 64);
    atdb_problem anywhere = test_gemm(16, 64, 64);
    biased.gemm.epilogue = ATDB_EPILOGUE_BIAS;
    anywhere.gemm.align_a = anywhere.gemm.align_b = anywhere.gemm.align_c = anywhere.gemm.align_d =
        2;
    const atdb_problem problems[] = {test_gemm(8, 64, 64), test_gemm(16, 64, 64), biased, anywhere};
    for (size_t i = 0; i < ATDB_COUNT(problems); i++)
        store(*state, (test_sample){.problem = problems[i]}, true);
#define VERSIONS(pytorch)                                                                          \
    ("--validators=CUBLASLT_VERSION=130100,PT_VERSION=" pytorch), "--workspace=2KiB"
    test_output output = EXPORT(0, VERSIONS("2.15.0"));
    assert_string_equal(strstr(output.out, "Gemm"), ROW(16) SOLUTION(4) ",0.004\n");
    assert_contains(output.err, "left out 2: GEMMs that PyTorch would skip");
    assert_string_equal(strstr(EXPORT(0, VERSIONS("2.16.0")).out, "Gemm"),
                        "GemmAndBiasTunableOp_BFloat16_NN,nn_8_64_64_ld_8_64_8" SOLUTION(
                            2) ",0.002\n" ROW(16) SOLUTION(4) ",0.004\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        EXCHANGE_TEST(test_every_row_and_validator_comes_back),
        EXCHANGE_TEST(test_a_spreadsheets_copy_is_the_same_file),
        EXCHANGE_TEST(test_a_row_with_another_delimiter_is_refused),
        EXCHANGE_TEST(test_validator_sets_and_devices_do_not_mix),
        EXCHANGE_TEST(test_only_rows_valid_for_the_job_are_written),
        EXCHANGE_TEST(test_imported_rows_are_seeds_and_never_answers),
        EXCHANGE_TEST(test_by_default_no_row_can_skip_a_product),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
