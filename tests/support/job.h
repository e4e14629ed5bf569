/* Running tests/job under `atdb run`, and seeing what the stand-in GPU was asked to do. */
#ifndef ATDB_TESTS_JOB_H
#define ATDB_TESTS_JOB_H

#include "tests/support/atdb.h"
#include "tests/support/check.h"
#include "tests/support/standin.h"

/* The lists may be NULL. */
typedef struct test_job {
    const char *const *steps;
    const char *const *flags;    /* of `atdb run` */
    const char *const *env;      /* as for test_command */
    const char *const *launcher; /* is given the job's command line */
    bool stock;                  /* without `atdb run` */
    bool linked;                 /* to the libraries, instead of opening them late as Python does */
    bool real;  /* linked to the libraries that the loader finds, not the stand-in */
    int status; /* that it must exit with */
} test_job;

/* Its text lives in the daemon's arena. */
typedef struct test_ran {
    test_daemon *daemon;
    test_process process;
    int status;
    const char *log_path;
    const char *out, *err, *log; /* once it has finished */
} test_ran;

test_ran test_job_start(test_daemon *daemon, test_job job);
void test_job_finish(test_ran *ran);
test_ran test_job_run(test_daemon *daemon, test_job job);

/* In a test whose state is a daemon: RUN_JOB(STEPS("gemm", "conv"), .status = 3). */
#define STEPS(...) .steps = TEST_LIST(__VA_ARGS__)
#define FLAGS(...) .flags = TEST_LIST(__VA_ARGS__)
#define ENV(...) .env = TEST_LIST(__VA_ARGS__)
#define RUN_JOB(...) test_job_run(*state, (test_job){__VA_ARGS__})
#define START_JOB(...) test_job_start(*state, (test_job){__VA_ARGS__})

/* Exactly `count` lines of the log have all of `words`. */
void test_assert_logged(const test_ran *ran, size_t count, const char *words);

/* As test_json_lines(), from the closing summary on. */
const json_t *test_job_summary(const test_ran *ran);

/* Members of the closing summary, as for test_assert_line(). */
void test_assert_summary(const test_ran *ran, const char *members);

const char *test_job_digest(const test_ran *ran);

/* Runs the job with and without `atdb run`: the results, and all that the GPU did, must be equal.
 */
test_ran test_job_assert_untouched(test_daemon *daemon, test_job job);

/* Stores a result that the stand-in's tuning would not give. Both are JSON with single quotes. */
void test_job_store(test_daemon *daemon, const char *problem, const char *result);

/* Has all that jobs have missed tuned. */
void test_job_tune_misses(test_daemon *daemon);

/* A daemon on the stand-in that tunes only when asked, and has tuned these steps if there are any.
 */
test_daemon *test_job_daemon(const char *const *steps);

#endif
