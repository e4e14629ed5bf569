/* One client for both servers: a single thread, loopback TCP, and one request at a time on each
 * connection. A reply that is not a hit for each key asked about ends the program. */
#ifndef ATDB_BENCH_LOOKUPS_LOAD_H
#define ATDB_BENCH_LOOKUPS_LOAD_H

#include "bench/lookups/corpus.h"

#include <sys/types.h>

typedef struct bench_load bench_load;

typedef struct bench_protocol {
    /* Puts the request for the load's batch of questions from `first` on. */
    void (*ask)(const bench_load *load, size_t first, atdb_builder *out);
    /* False until the whole reply has come. A NUL follows the bytes. */
    bool (*check)(const bench_load *load, size_t first, atdb_bytes reply);
} bench_protocol;

/* POST /v1/lookup; GET or MGET; and POST /v1/records, of records that follow the questions'. */
extern const bench_protocol bench_lookups, bench_redis_gets, bench_uploads;

typedef struct bench_server {
    const bench_protocol *protocol;
    bench_questions *questions;
    int port;
    pid_t pid;
} bench_server;

struct bench_load {
    const bench_server *server;
    size_t connections, batch;
    bool with_records;
    const char *token;
    /* If set, requests fall due at this rate, and each is timed from then: a stall counts against
     * all that it delays. Otherwise each connection asks again as soon as it is answered. */
    unsigned per_second;
    /* It ends with the first of these that is set and reached. */
    double seconds;
    size_t requests;
    bool (*is_over)(void);
};

typedef struct bench_outcome {
    size_t requests, connections_answered;
    double seconds, keys_per_second, server_us_per_key;
    double median_us, p99_us, longest_us;
} bench_outcome;

bench_outcome bench_run(bench_load load);

int bench_connect(int port);

/* Sorts the values, and gives the one that this share of them lie below. */
double bench_quantile(double *values, size_t count, double share);

#endif
