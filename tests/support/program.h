/* Running programs from a test. A program dies with the test program at the latest. */
#ifndef ATDB_TESTS_PROGRAM_H
#define ATDB_TESTS_PROGRAM_H

#include "tests/support/files.h"

#include <sys/types.h>

/* A NULL-terminated list of strings: TEST_LIST("--db", folder). */
#define TEST_LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The longest that a test waits for anything. */
#define TEST_PATIENCE_MS 60000

typedef struct test_command {
    const char *const *argv; /* argv[0] is looked up in PATH if it has no slash */
    const char *const *env;  /* "NAME=value" sets, "NAME" unsets; may be NULL */
    const char *input;       /* its standard input; NULL: empty */
} test_command;

typedef struct test_process {
    pid_t pid; /* 0 once it has been waited for */
    atdb_path out_path, err_path;
} test_process;

typedef struct test_output {
    int status;      /* the exit status, or 128 plus the signal */
    char *out, *err; /* NUL-terminated */
    size_t out_size;
} test_output;

test_process test_start(test_command command);

/* Whether it has exited. It must still be given to test_finish(). */
bool test_has_exited(const test_process *process);

/* Waits until `part` is on its standard error, where a process that outlives it may write too. */
void test_await_remark(const test_process *process, const char *part);

/* Waits for it to exit; fails the test if that takes too long, or if a sanitizer reported. */
test_output test_finish(test_process *process);

/* Starts and finishes: test_run((test_command){.argv = TEST_LIST(path, "--help")}). */
test_output test_run(test_command command);

void test_output_free(test_output *output);

/* For polling: sleeps briefly, and fails the test once TEST_PATIENCE_MS have passed since the first
 * call. `*deadline_ms` starts at 0. */
void test_keep_waiting(unsigned long *deadline_ms, const char *what_for);

#endif
