/* The daemon's stated limits. docs/reference/http.md lists them. */
#ifndef ATDB_SERVER_LIMITS_H
#define ATDB_SERVER_LIMITS_H

#include <stdint.h>

#define ATDB_MAX_BODY_BYTES (UINT64_C(4) << 20)
#define ATDB_MAX_IMPORT_BYTES (UINT64_C(16) << 30)
#define ATDB_MAX_REQUEST_PROBLEMS 4096
#define ATDB_MAX_LOOKUP_RECORD_BYTES (64U << 20)
#define ATDB_MAX_LIBS_BYTES 4096
#define ATDB_REQUEST_ARENA_BYTES (128U << 20)

#define ATDB_DEFAULT_PAGE_RECORDS 100
#define ATDB_MAX_PAGE_RECORDS 1000
#define ATDB_PAGE_BYTES (4U << 20) /* a page ends with the record that takes it past this */

#define ATDB_MAX_HEAD_BYTES (16U << 10) /* libmicrohttpd clears this much after every request */
#define ATDB_MAX_CONNECTIONS 4096       /* on each address */
#define ATDB_CLIENT_TIMEOUT_MS 60000
#define ATDB_STEP_BYTES (256U << 10)  /* of a body or a reply, to be moved within that time */
#define ATDB_MAX_WAITING_REQUESTS 256 /* in each thread pool */

#define ATDB_MAX_BUDGET_MS (24U * 3600 * 1000)
#define ATDB_MAX_OPEN_JOBS 1024
#define ATDB_MAX_OPEN_ITEMS 65536
#define ATDB_KEPT_JOBS 1024 /* finished ones; the oldest are forgotten beyond either limit */
#define ATDB_KEPT_ITEMS 131072

#define ATDB_DEFAULT_STORE_BYTES (UINT64_C(16) << 30)
#define ATDB_LEAST_STORE_BYTES (UINT64_C(1) << 20)

#define ATDB_MAX_GPUS 64 /* a set of GPUs is a 64-bit mask of their ordinals */
#define ATDB_MAX_REQUESTED_LIBRARY_SETS 256

#endif
