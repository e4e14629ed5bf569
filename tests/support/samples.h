/* Made-up problems, records and maps. Their times come from no GPU, and are for tests alone. */
#ifndef ATDB_TESTS_SAMPLES_H
#define ATDB_TESTS_SAMPLES_H

#include "record/record.h"

#include <stdio.h>

#define TEST_DEVICE "Test GPU sm_9.0 80GiB 132SM"
#define TEST_DEVICE_IN_URL "Test%20GPU%20sm_9.0%2080GiB%20132SM"
#define TEST_VERSIONS ((atdb_versions){13, 130100, 91900})

/* The members that name those in a JSON request. */
#define TEST_TARGET_JSON                                                                           \
    "\"device\":\"" TEST_DEVICE "\",\"versions\":{\"cublaslt\":130100,\"cudnn\":91900}"

/* Normalised: a bf16 product, and a bf16 3x3 forward convolution of n images. */
atdb_problem test_gemm(int64_t m, int64_t n, int64_t k);
atdb_problem test_conv(int64_t n);

/* A result with two candidates: the winner, `variant` (its tile or engine), needs 1 MiB of
 * workspace; the library's pick takes twice as long and needs none. Zero means the default. */
typedef struct test_sample {
    atdb_problem problem;   /* test_gemm(64, 64, 64) */
    const char *device;     /* TEST_DEVICE */
    atdb_versions versions; /* TEST_VERSIONS */
    uint32_t variant;       /* 1 */
    uint64_t time_ns;       /* 1000 */
    uint64_t generation;
    uint64_t unix_ms;      /* a day in 2023 */
    size_t padding;        /* makes the record about this many bytes longer */
    bool deleted;          /* a tombstone instead */
    bool unsupported;      /* no candidates instead */
    Atdb__Record *message; /* this record as it stands, instead of all the above */
} test_sample;

atdb_record test_record(atdb_arena *arena, test_sample sample);

/* Writes a map of `count` records and closes the file, which must have opened. `make` gives each
 * record's bytes, from an arena that is then reset. */
typedef atdb_bytes test_record_maker(atdb_arena *arena, size_t index, const void *context);
void test_write_map(FILE *file, size_t count, test_record_maker *make, const void *context);

/* A map file's bytes, the caller's to free(). */
atdb_bytes test_map(const test_sample *samples, size_t count);

/* The same, of test_gemm(m, 64, 64) for `count` values of m from `first`. */
atdb_bytes test_map_of_gemms(int64_t first, size_t count);

#endif
