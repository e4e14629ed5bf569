/* TensorFlow's maps, its deterministic bytes and its hash. protoc is the judge of the bytes. */
#include "problem/normalise.h"
#include "tests/support/exchange.h"
#include "tests/support/messages.h"
#include "tests/support/samples.h"

#include <atdb/tensorflow.h>

#define MODEL(capability)                                                                          \
    capability " with 84942979072B RAM, 132 cores, 1980000KHz clock, 2619000KHz mem clock, "       \
               "52428800B L2$"
#define NAMED "Test GPU sm_9.0 with 84942979072B RAM and 132 cores"
#define VALUE                                                                                      \
    "value {algorithm {algo_id: 28 tuning_knobs {key: 3 value: 0} tuning_knobs {key: 2 value: 4}"  \
    " workspace_size {}} scratch_size: 0}"
#define PAIR(batch, device, more)                                                                  \
    "kv_pairs {key {batch: " #batch " in: [7, 7] padding: [0, 0] device_identifier: '" device      \
    "' " more "} " VALUE "}"
#define ENCODE(type, text) test_protoc_encode(*state, "tests/data", "tensorflow.proto", type, text)
#define IMPORT(text) ATDB(0, "import", test_file_of(*state, ENCODE("Maps", text)))
#define EXPORT(status, ...) ATDB(status, "export", "-", "--format=tensorflow", __VA_ARGS__)
#define CONV_KEY(device)                                                                           \
    "batch: 2 in_depths: 8 out_depths: 4 in: [9, 7] filter: [3, 1, 4] dilation: [1, 1] stride: "   \
    "[2, 2] padding: [1, 0] dtype: 14 group_count: 2 version: 3 device_identifier: '" device "'"

static const atdb_conv conv = {.struct_size = sizeof conv,
                               .n = 2,
                               .c = 8,
                               .k = 4,
                               .groups = 2,
                               .input = {9, 7},
                               .filter = {3, 1},
                               .pad = {1, 0},
                               .stride = {2, 2},
                               .layout = ATDB_NHWC,
                               .dtype = ATDB_BF16};

static void test_hash_matches_tensorflows_vectors(void **state)
{
    (void)state;
    assert_int_equal(atdb_tf_hash64(NULL, 0, 0xbc9f1d34), 0x4c61ea3eeda4cb87);
    assert_int_equal(atdb_tf_hash64("\xe2\x99\xa5", 3, 0xbc9f1d34), 0x02167564e4d06430);
    assert_int_equal(atdb_tf_hash64("", 0, ATDB_TF_HASH_SEED), 0x81769421199f9e3b);
    assert_int_equal(atdb_tf_hash64("abc", 3, ATDB_TF_HASH_SEED), 0x4e865c822fec8db6);
    assert_int_equal(atdb_tf_hash64("0123456789abcdef!", 17, ATDB_TF_HASH_SEED),
                     0xe7481a2b4d4f2ed4);
    assert_int_equal(atdb_tf_hash64_combine(16, 2), 16 ^ (0x9e3779b97f4a7802 + 16384 + 1));
}

static void test_any_encoding_becomes_the_deterministic_one(void **state)
{
    atdb_error err;
    uint8_t out[256];
    size_t size = 0;
    /* Out of order, with a zero written out, a knob's zero left out, and knob 2 given twice. */
    atdb_bytes loose = TEST_BYTES("\x18\x00\x0a\x16\x32\x00\x22\x02\x08\x03\x22\x04\x08\x02\x10\x09"
                                  "\x22\x04\x08\x02\x10\x04\x10\x00\x08\x1c");
    assert_ok(atdb_tf_serialize(ATDB_TF_ALGORITHM_CONFIG, loose.data, loose.size, out, sizeof out,
                                &size, &err));
    test_assert_bytes((atdb_bytes){out, size},
                      ENCODE("Config",
                             "algorithm {algo_id: 28 tuning_knobs {key: 3 value: 0} "
                             "tuning_knobs {key: 2 value: 4} workspace_size {}} scratch_size: 0"));
    size_t needed = size;
    assert_int_equal(
        atdb_tf_serialize(ATDB_TF_ALGORITHM_CONFIG, loose.data, loose.size, NULL, 0, &size, &err),
        ATDB_ERR_LIMIT);
    assert_int_equal(size, needed);
    assert_int_equal(atdb_tf_serialize(ATDB_TF_ALGORITHM_CONFIG, loose.data, loose.size - 1, out,
                                       sizeof out, &size, &err),
                     ATDB_ERR_INVALID);

    assert_ok(atdb_tf_conv_key(&conv, NAMED, out, sizeof out, &size, &err));
    test_assert_bytes((atdb_bytes){out, size}, ENCODE("Key", CONV_KEY(NAMED)));
    atdb_conv backward = conv;
    backward.direction = ATDB_DGRAD;
    assert_int_equal(atdb_tf_conv_key(&backward, NAMED, out, sizeof out, &size, &err),
                     ATDB_ERR_UNSUPPORTED);
}

static void test_a_map_comes_back_byte_for_byte(void **state)
{
    const char *text = "conv_map {" PAIR(1, NAMED, "")
        PAIR(2, MODEL("sm_9.0a"),
             "later: 5") " later: 'x'}"
                         "fused_conv_map {" PAIR(1, NAMED,
                                                 "fusion {activation_mode: 2 conv_scale: 1.5 "
                                                 "side_input_scale: -0.0}") "}"
                                                                            "later: 'y'";
    IMPORT(text);
    test_assert_bytes(test_printed(EXPORT(0, "--json")), ENCODE("Maps", text));
    assert_contains(ATDB(0, "list").out, "fused batch=1 in_depths=0 out_depths=0 in=7x7\n");
}

static void test_maps_merge_in_key_order_and_versions_stay_apart(void **state)
{
    IMPORT("conv_map {" PAIR(3, NAMED, "version: 3")
               PAIR(1, NAMED, "version: 3") "} fused_conv_map {}");
    IMPORT("conv_map {" PAIR(2, NAMED, "version: 3") PAIR(1, NAMED, "version: 3") "}");
    IMPORT("conv_map {" PAIR(1, NAMED, "version: 2") "}");
    assert_contains(EXPORT(1, "--json").err, "layout v2");
    test_assert_bytes(test_printed(EXPORT(0, "--layout=v3")),
                      ENCODE("Maps",
                             "conv_map {" PAIR(1, NAMED, "version: 3") PAIR(2, NAMED, "version: 3")
                                 PAIR(3, NAMED, "version: 3") "} fused_conv_map {}"));
    assert_contains(IMPORT("conv_map {" PAIR(1, "Unknown Graphics Device", "") "}").err,
                    "left out 1: entries that name no device");
}

static void store_our_conv(test_daemon *daemon)
{
    atdb_error err;
    atdb_problem problem = {.kind = ATDB_KIND_CONV, .conv = conv};
    assert_ok(atdb_problem_normalise(&problem, &err));
    Atdb__Record *ours = test_record(&daemon->arena, (test_sample){.problem = problem}).message;
    ours->origin->details =
        test_message(&atdb__device_details__descriptor,
                     "{'memoryBytes':84942979072,'clockKhz':1980000,'memoryClockKhz':2619000,"
                     "'memoryBusBits':5120,'l2Bytes':52428800}");
    ours->result = test_message(
        &atdb__result__descriptor,
        "{'candidates':[{'recipe':{'engine':{'index':28,'knobs':[{'type':3}]}},'timeNs':5,"
        "'workspaceBytes':64},{'recipe':{'engine':{}},'timeNs':9}]}");
    test_import(daemon, test_map(&(test_sample){.message = ours}, 1));
}

static void test_both_generations_of_names_link_where_attributes_match(void **state)
{
#define LINKED PAIR(1, NAMED, "") PAIR(2, MODEL("sm_9.0"), "") PAIR(3, MODEL("sm_9.0a"), "")
    store_our_conv(*state);
    IMPORT("conv_map {" LINKED PAIR(4, "Other GPU sm_9.0 with 84942979072B RAM and 132 cores", "")
               PAIR(5, MODEL("sm_8.0"), "") "}");
    test_output output = EXPORT(0, "--device=Test GPU");
    test_assert_bytes(test_printed(output), ENCODE("Maps", "conv_map {" LINKED "}"));
    assert_contains(output.err, "left out 1: convolutions that we tuned");
    assert_contains(ATDB(0, "devices").out, "'" NAMED "' is a framework's name for '" TEST_DEVICE);
}

static void test_our_winners_are_written_for_a_named_cudnn(void **state)
{
#define OURS(device)                                                                               \
    "kv_pairs {key {" CONV_KEY(                                                                    \
        device) "} value {algorithm {algo_id: 28 tuning_knobs {key: 3} "                           \
                "is_cudnn_frontend: true workspace_size {value: 64}} algorithm_no_scratch "        \
                "{is_cudnn_frontend: true workspace_size {}} scratch_size: 64}}"
    store_our_conv(*state);
    test_assert_bytes(
        test_printed(EXPORT(0, "--cudnn=9.19.0")),
        ENCODE("Maps", "conv_map {" OURS(MODEL("sm_9.0")) OURS(MODEL("sm_9.0a")) "}"));
    assert_contains(EXPORT(1, "--cudnn=9.14.0").err, "nothing to export");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hash_matches_tensorflows_vectors),
        EXCHANGE_TEST(test_any_encoding_becomes_the_deterministic_one),
        EXCHANGE_TEST(test_a_map_comes_back_byte_for_byte),
        EXCHANGE_TEST(test_maps_merge_in_key_order_and_versions_stay_apart),
        EXCHANGE_TEST(test_both_generations_of_names_link_where_attributes_match),
        EXCHANGE_TEST(test_our_winners_are_written_for_a_named_cudnn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
