/* Which records a listing, an export or a deletion is about. Its terms are read from text by one
 * function, whether they are query parameters or flags. A record must meet every term given. */
#ifndef ATDB_RECORD_FILTER_H
#define ATDB_RECORD_FILTER_H

#include "record/key.h"

typedef enum atdb_filter_term {
    ATDB_BY_DEVICE,
    ATDB_BY_LIBRARY,
    ATDB_BY_CUBLASLT,
    ATDB_BY_CUDNN,
    ATDB_BY_CUDA_MAJOR,
    ATDB_BY_KIND,
    ATDB_BY_HASH,
    ATDB_BY_AGE,
    ATDB_BY_HOST,
    ATDB_BY_GPU,
    ATDB_FILTER_TERMS
} atdb_filter_term;

/* The terms as query parameters, in that order, for the table of routes. */
#define ATDB_FILTER_PARAMETERS_BUT_DEVICE                                                          \
    "library", "cublaslt", "cudnn", "cuda_major", "kind", "hash", "older_than", "host", "gpu"
#define ATDB_FILTER_PARAMETERS "device", ATDB_FILTER_PARAMETERS_BUT_DEVICE

extern const char *const atdb_filter_names[ATDB_FILTER_TERMS];

#define ATDB_BIT(number) (1U << (number))

/* Zeroed, it passes everything. The strings are borrowed. */
typedef struct atdb_filter {
    uint32_t terms; /* ATDB_BIT() of each that was set */
    const char *device, *library, *host, *gpu;
    atdb_versions versions;
    uint32_t kinds; /* ATDB_BIT() of each atdb_kind */
    atdb_hash hash;
    uint64_t before_unix_ms;
} atdb_filter;

/* A failure says what is wrong with the text; the caller names the term. An age is counted back
 * from now. */
atdb_status atdb_filter_set(atdb_filter *filter, atdb_filter_term term, const char *text,
                            atdb_error *err);

/* For a record whose key is normalised and has that hash. A tombstone is judged like any other. */
bool atdb_filter_passes(const atdb_filter *filter, const Atdb__Record *record,
                        const atdb_hash *hash);

/* The part of that which is about versions. Those wanted at 0 may be any. */
bool atdb_versions_pass(const atdb_versions *wanted, atdb_versions held);

/* Reads "cublaslt=13.1.0,cudnn=9.19.0,cuda=13", or some of that. A version without a name is
 * cuBLASLt's from 11 up, and otherwise cuDNN's. */
atdb_status atdb_versions_parse(const char *text, atdb_versions *out, atdb_error *err);

#endif
