/* Whatever can be imported: maps, JSON Lines, and TunableOp's, XLA's and TensorFlow's files. */
#include "formats/format.h"
#include "tests/fuzz/target.h"

static atdb_status take(void *context, const atdb_record *record, atdb_error *err)
{
    (void)context;
    (void)err;
    fuzz_check_record(record);
    return ATDB_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    atdb_error err;
    atdb_omissions omitted = {0};
    const atdb_format *format = NULL;
    atdb_reading reading = {.file = fdopen(fuzz_file(data, size), "r"),
                            .device = FUZZ_DEVICE,
                            .take = take,
                            .omitted = &omitted};
    fuzz_require(reading.file);
    (void)atdb_format_read(&format, &reading, &err);
    fclose(reading.file);
    return 0;
}
