/* Keys: their bytes and hashes are kept for good, and every field of one counts. */
#include "protobuf/json_field.h"
#include "record/key.h"
#include "tests/support/check.h"
#include "tests/support/messages.h"
#include "tests/support/program.h"

#include <nettle/base16.h>
#include <stdio.h>

/* Each line has a key as a client may send it, the same key normalised in protobuf's text format,
 * and that one's bytes and hash. A client in any language must give the last two from the first. */
#define GOLDEN_VECTORS "tests/data/keys.jsonl"

static const char *hex_of(const void *data, size_t size)
{
    char *hex = atdb_arena_alloc(test_arena(), 2 * size + 1, 1);
    require(hex);
    base16_encode_update(hex, size, data);
    return hex;
}

static const char *text_at(const json_t *vector, const char *key)
{
    const char *text = json_string_value(json_object_get(vector, key));
    require(text);
    return text;
}

static void for_each_vector(void (*check)(const json_t *vector))
{
    char *file = test_read_file(GOLDEN_VECTORS, NULL);
    size_t count = 0;
    for (char *rest = file, *line; (line = strsep(&rest, "\n")) && *line; count++) {
        json_t *vector = json_loads(line, 0, NULL);
        require(vector);
        check(vector);
        json_decref(vector);
    }
    assert_true(count >= 14);
    free(file);
}

static void check_with_our_code(const json_t *vector)
{
    atdb_error err;
    Atdb__Key *message = NULL;
    atdb_key key;
    assert_ok(atdb_json_decode(test_arena(), &atdb__key__descriptor, json_object_get(vector, "key"),
                               &message, &err));
    for (int pass = 0; pass < 2; pass++, message = key.message) { /* normalising is idempotent */
        assert_ok(atdb_key_decode(test_arena(), message, &key, &err));
        assert_string_equal(hex_of(key.bytes.data, key.bytes.size), text_at(vector, "bytes"));
        assert_string_equal(atdb_hash_format(&key.hash).text, text_at(vector, "hash"));
    }
}

static void test_keys_have_their_golden_bytes_and_hashes(void **state)
{
    (void)state;
    for_each_vector(check_with_our_code);
}

static void check_with_other_tools(const json_t *vector)
{
    test_output bytes = test_run((test_command){
        .argv = TEST_LIST("protoc-c", "-Iproto", "--encode=atdb.Key", "proto/record.proto"),
        .input = text_at(vector, "normalised")});
    assert_string_equal(hex_of(bytes.out, bytes.out_size), text_at(vector, "bytes"));
    atdb_path folder = test_temp_dir();
    atdb_path path = test_path(&folder, "key");
    test_write_file(path.text, bytes.out, bytes.out_size);
    test_output sum = test_run((test_command){.argv = TEST_LIST("sha256sum", path.text)});
    assert_memory_equal(sum.out, text_at(vector, "hash"), sizeof(atdb_hash_text) - 1);
    test_output_free(&bytes);
    test_output_free(&sum);
}

static void test_golden_vectors_agree_with_protoc_and_sha256sum(void **state)
{
    (void)state;
    for_each_vector(check_with_other_tools);
}

/* Keys with room for each field to change by itself. */
static const char *const roomy_keys[] = {
    "{'versions':{'cublaslt':130100},'problem':{'gemm':{'m':8,'n':8,'k':8,'aType':'FP16',"
    "'lda':32,'ldb':32,'ldc':32,'ldd':32,'batch':2,'strideA':4096,'strideB':4096,'strideC':4096,"
    "'strideD':4096,'outOfPlace':true,'epilogue':'BIAS','alignA':4,'alignB':4,'alignC':4,"
    "'alignD':4,'alignBias':4}}}",
    "{'versions':{'cublaslt':130100,'cudnn':91900},'problem':{'conv':{'n':2,'c':8,'k':8,"
    "'input':[32,32,32],'filter':[3,3,3],'pad':[1,1,1],'stride':[1,1,1],'dilation':[1,1,1],"
    "'groups':2,'dtype':'FP32','alignX':4,'alignW':4,'alignY':4}}}",
    "{'versions':{'cublaslt':130100,'cudnn':91900},'problem':{'plan':{'graph':'Z3JhcGg=',"
    "'engine':{'index':7,'knobs':[{'type':2,'value':3},{'type':9,'value':1}]}}}}",
    "{'versions':{'cublaslt':130100},'problem':{'gemm':{'m':16,'n':16,'k':16,'transA':true,"
    "'aType':'FP8_E4M3','dType':'BF16','scaled':true,'fastAccum':true}}}",
    "{'versions':{'cublaslt':130100},'problem':{'gemm':{'m':16,'n':16,'k':16,'transA':true,"
    "'aType':'FP8_E4M3','aScaling':'BLOCK_1X128','bScaling':'BLOCK_1X128'}}}",
    "{'versions':{'cublaslt':130100},'problem':{'gemm':{'m':16,'n':16,'k':16,'transA':true,"
    "'aType':'FP8_E4M3','dType':'FP8_E4M3','cType':'FP16'}}}",
    "{'problem':{'foreign':{'format':'xla','key':'ZG90'}}}",
    "{'versions':{'cublaslt':130100},'problem':{'deny':{'recipe':{'lt':{'algorithm':66,"
    "'tile':23,'splitK':4}}}}}",
    "{'versions':{'cublaslt':130100,'cudnn':91900},'problem':{'deny':{'recipe':{'engine':"
    "{'index':7,'knobs':[{'type':2,'value':3}]}}}}}",
    "{'versions':{'cublaslt':130100},'problem':{'range':{'gemm':{'m':8,'n':8,'k':8,'aType':'FP16'},"
    "'spans':[{'size':'n','last':1000,'step':2}]}}}",
    "{'versions':{'cublaslt':130100,'cudnn':91900},'problem':{'attention':{'dtype':'BF16',"
    "'heads':8,'keyHeads':2,'headSize':64}}}",
    "{'problem':{'artifact':{'cache':'triton','name':'add','writer':'uid:0'}}}",
    "{'problem':{'chunk':{'sha256':'ZG90'}}}",
    "{'problem':{'alias':{}}}"};

typedef struct walk {
    Atdb__Key *root;
    atdb_hash hash;
    json_t *counted; /* the fields seen to count, by name */
} walk;

/* A key that is refused cannot be confused with another either, but that is accepted only for the
 * types of A and B, which must be equal; the test varies those together. */
static bool key_has_changed(const walk *w, const char *field)
{
    atdb_key key;
    if (atdb_key_decode(test_arena(), w->root, &key, NULL) != ATDB_OK)
        return strcmp(field, "Gemm.a_type") == 0 || strcmp(field, "Gemm.b_type") == 0;
    return memcmp(key.hash.bytes, w->hash.bytes, sizeof key.hash.bytes) != 0;
}

static bool value_counts(const walk *w, const char *field, void *value, size_t size)
{
    uint64_t was = 0; /* little-endian, as are all hosts with CUDA */
    memcpy(&was, value, size);
    const uint64_t others[] = {was + 1, was - 1, was * 2, was + 2, was + 3};
    bool counts = false;
    for (size_t i = 0; i < ATDB_COUNT(others); i++) {
        memcpy(value, &others[i], size);
        counts |= key_has_changed(w, field);
    }
    memcpy(value, &was, size);
    return counts;
}

static bool item_counts(const walk *w, const char *name, const ProtobufCFieldDescriptor *field,
                        void *item)
{
    char *text = "k"; /* which also names a size */
    ProtobufCBinaryData bytes = {strlen(text), (uint8_t *)text};
    ProtobufCBinaryData was; /* the largest of values */
    size_t size = atdb_json_value_bytes(field);
    if (field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_BYTES)
        return value_counts(w, name, item, size);
    memcpy(&was, item, size);
    memcpy(item, field->type == PROTOBUF_C_TYPE_STRING ? (void *)&text : &bytes, size);
    bool counts = key_has_changed(w, name);
    memcpy(item, &was, size);
    return counts;
}

static void vary_fields(const walk *w, ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++) {
        char *value = (char *)message + f->offset;
        const void *quantifier = (char *)message + f->quantifier_offset;
        if ((f->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(const uint32_t *)quantifier != f->id)
            continue;
        const char *name = test_requote("%s.%s", type->short_name, f->name);
        bool repeated = f->label == PROTOBUF_C_LABEL_REPEATED;
        size_t count = repeated ? *(const size_t *)quantifier : 1;
        char *items = repeated ? *(char **)value : value;
        bool counts = count > 0;
        for (size_t i = 0; i < count; i++) {
            if (f->type != PROTOBUF_C_TYPE_MESSAGE)
                counts &= item_counts(w, name, f, items + i * atdb_json_value_bytes(f));
            else if (((ProtobufCMessage **)items)[i])
                vary_fields(w, ((ProtobufCMessage **)items)[i]);
        }
        if (counts)
            json_object_set_new(w->counted, name, json_true());
    }
}

static size_t require_counted(const json_t *counted, const ProtobufCMessageDescriptor *type)
{
    size_t fields = 0;
    for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++) {
        if (type == &atdb__recipe__descriptor && f->id > ATDB_RECIPE_ENGINE)
            continue; /* built on a configuration: that is what a ban names */
        if (type == &atdb__plan_key__descriptor && f->type == PROTOBUF_C_TYPE_UINT32)
            continue; /* a block's, which take few values; test_plan_block.c varies them */
        if (f->type == PROTOBUF_C_TYPE_MESSAGE)
            fields += require_counted(counted, f->descriptor);
        else if (json_object_get(counted, test_requote("%s.%s", type->short_name, f->name)))
            fields++;
        else
            test_fail("%s.%s leaves the hash unchanged", type->short_name, f->name);
    }
    return fields;
}

static atdb_key key_of(const char *json)
{
    atdb_error err;
    atdb_key key;
    assert_ok(
        atdb_key_decode(test_arena(), test_message(&atdb__key__descriptor, json), &key, &err));
    return key;
}

static void test_every_field_of_a_key_changes_its_hash(void **state)
{
    (void)state;
    walk w = {.counted = json_object()};
    for (size_t i = 0; i < ATDB_COUNT(roomy_keys); i++) {
        atdb_key key = key_of(roomy_keys[i]);
        w.root = key.message;
        w.hash = key.hash;
        vary_fields(&w, &w.root->base);
    }
    assert_true(require_counted(w.counted, &atdb__key__descriptor) >= 67);
    json_decref(w.counted);

    static const char widening[] = "{'versions':{'cublaslt':130100},'problem':{'gemm':{'m':1,'n':1,"
                                   "'k':1,'aType':'%s','dType':'FP32'}}}";
    atdb_key half = key_of(test_requote(widening, "FP16"));
    atdb_key brain = key_of(test_requote(widening, "BF16"));
    assert_memory_not_equal(half.hash.bytes, brain.hash.bytes, sizeof half.hash.bytes);
}

static void test_any_encoding_of_a_key_has_the_same_hash(void **state)
{
    (void)state;
    /* The problem before the versions, k before m, m twice, n in two bytes, trans_a as 0. */
    static const uint8_t odd[] = {0x12, 15,   0x0a, 13,   0x18, 3,    0x08, 9,
                                  0x08, 1,    0x10, 0x82, 0x00, 0x20, 0,    0x30,
                                  2,    0x0a, 4,    0x10, 0xb4, 0xf8, 0x07};
    atdb_error err;
    Atdb__Key *message = NULL;
    atdb_key key;
    assert_ok(atdb_message_unpack(test_arena(), &atdb__key__descriptor,
                                  (atdb_bytes){odd, sizeof odd}, &message, &err));
    assert_ok(atdb_key_decode(test_arena(), message, &key, &err));
    atdb_key plain = key_of(
        "{'versions':{'cublaslt':130100},'problem':{'gemm':{'m':1,'n':2,'k':3,'aType':'BF16'}}}");
    assert_memory_equal(key.hash.bytes, plain.hash.bytes, sizeof key.hash.bytes);
}

static void test_an_unknown_field_anywhere_in_a_key_is_refused(void **state)
{
    (void)state;
    for (size_t i = 0; i < ATDB_COUNT(roomy_keys); i++) {
        Atdb__Key *root = key_of(roomy_keys[i]).message;
        ProtobufCMessage *parts[] = {&root->base, &root->versions->base, &root->problem->base,
                                     &root->problem->gemm->base};
        for (size_t part = 0; part < ATDB_COUNT(parts); part++) {
            atdb_error err;
            atdb_key key;
            Atdb__Key *received = NULL;
            parts[part]->unknown_fields =
                &(ProtobufCMessageUnknownField){.tag = 99, .len = 1, .data = (uint8_t[]){1}};
            parts[part]->n_unknown_fields = 1;
            atdb_bytes bytes = test_pack_with(root, "");
            parts[part]->n_unknown_fields = 0;
            assert_ok(
                atdb_message_unpack(test_arena(), &atdb__key__descriptor, bytes, &received, &err));
            assert_int_equal(atdb_key_decode(test_arena(), received, &key, &err),
                             ATDB_ERR_UNSUPPORTED);
            assert_contains(err.message, "does not know");
        }
    }
}

static void test_a_hash_reads_back_from_its_text_and_nothing_else(void **state)
{
    (void)state;
    atdb_error err;
    atdb_hash hash;
    assert_ok(atdb_hash_parse("000102030405060708090A0B0C0D0Eff", &hash, &err));
    assert_string_equal(atdb_hash_format(&hash).text, "000102030405060708090a0b0c0d0eff");
    const char *bad[] = {"", "00", "000102030405060708090a0b0c0d0eff0",
                         "000102030405060708090a0b0c0d0efg"};
    for (size_t i = 0; i < ATDB_COUNT(bad); i++)
        assert_int_equal(atdb_hash_parse(bad[i], &hash, &err), ATDB_ERR_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_keys_have_their_golden_bytes_and_hashes),
        cmocka_unit_test(test_golden_vectors_agree_with_protoc_and_sha256sum),
        cmocka_unit_test(test_every_field_of_a_key_changes_its_hash),
        cmocka_unit_test(test_any_encoding_of_a_key_has_the_same_hash),
        cmocka_unit_test(test_an_unknown_field_anywhere_in_a_key_is_refused),
        cmocka_unit_test(test_a_hash_reads_back_from_its_text_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
