#include "tests/support/job.h"

#include "tests/support/messages.h"

enum { MAX_WORDS = 64 };

typedef struct word_list {
    const char *of[MAX_WORDS];
    size_t count;
} word_list;

static void append(word_list *list, const char *const *more)
{
    for (; more && *more; more++) {
        require(list->count + 1 < MAX_WORDS);
        list->of[list->count++] = *more;
    }
}

test_ran test_job_start(test_daemon *daemon, test_job job)
{
    static unsigned runs;
    test_ran ran = {daemon, .status = job.status,
                    .log_path = test_format(daemon, "%s/log-%u", daemon->folder.text, runs++)};
    atdb_path atdb = test_built("bin/atdb");
    atdb_path program = test_built(job.real     ? "gpu-tests/job"
                                   : job.linked ? "tests/job"
                                                : "tests/job-loader");
    atdb_path library = test_built("tests/libjob.so");
    word_list argv = {0};
    word_list env = {0};
    if (!job.stock) {
        append(&argv, TEST_LIST(atdb.text, "run", "--json"));
        append(&argv, job.flags);
        append(&argv, TEST_LIST("--"));
    }
    append(&argv, job.launcher);
    append(&argv, TEST_LIST(program.text, job.linked || job.real ? NULL : library.text));
    append(&argv, job.steps);
    if (!job.real)
        append(&env, TEST_LIST("CUDA_VISIBLE_DEVICES"));
    append(&env, TEST_LIST("ATDB_TOKEN", "ATDB_DISABLE",
                           test_format(daemon, "XDG_RUNTIME_DIR=%s", daemon->folder.text),
                           test_format(daemon, "ATDB_SERVER=%s", daemon->socket),
                           test_format(daemon, "STANDIN_LOG=%s", ran.log_path)));
    append(&env, job.env);
    test_write_text(ran.log_path, "");
    ran.process = test_start((test_command){.argv = argv.of, .env = env.of});
    return ran;
}

void test_job_finish(test_ran *ran)
{
    test_output output = test_atdb_finish(ran->daemon, &ran->process, ran->status);
    char *log = test_read_file(ran->log_path, NULL);
    ran->out = output.out;
    ran->err = output.err;
    ran->log = atdb_arena_strdup(&ran->daemon->arena, log);
    free(log);
    require(ran->log);
}

test_ran test_job_run(test_daemon *daemon, test_job job)
{
    test_ran ran = test_job_start(daemon, job);
    test_job_finish(&ran);
    return ran;
}

void test_assert_logged(const test_ran *ran, size_t count, const char *words)
{
    size_t found = test_standin_count(ran->log, words);
    if (found != count)
        test_fail("%zu lines have \"%s\", not %zu:\n%.4000s%s", found, words, count, ran->log,
                  ran->err);
}

const json_t *test_job_summary(const test_ran *ran)
{
    assert_contains(ran->err, "{\"hits\"");
    return test_json_lines((test_output){.out = strstr(ran->err, "{\"hits\"")});
}

void test_assert_summary(const test_ran *ran, const char *members)
{
    test_assert_line(test_job_summary(ran), 0, members);
}

const char *test_job_digest(const test_ran *ran)
{
    assert_contains(ran->err, "\"digest\"");
    return test_format(ran->daemon, "%.27s", strstr(ran->err, "\"digest\""));
}

static const char *without_pids(const test_ran *ran)
{
    char *log = atdb_arena_strdup(&ran->daemon->arena, ran->log);
    require(log);
    for (char *at = log; (at = strstr(at, "pid="));)
        memset(at, ' ', strcspn(at, "\n"));
    char *end = log;
    for (const char *at = log; *at; at++)
        if (*at != ' ' || (at[1] != ' ' && at[1] != '\n'))
            *end++ = *at;
    *end = '\0';
    return log;
}

test_ran test_job_assert_untouched(test_daemon *daemon, test_job job)
{
    test_ran steered = test_job_run(daemon, job);
    job.stock = true;
    test_ran stock = test_job_run(daemon, job);
    if (strcmp(steered.out, stock.out) != 0 ||
        strcmp(without_pids(&steered), without_pids(&stock)) != 0)
        test_fail("%s ran\n%s%s\nbut stock it runs\n%s%s", job.steps[0], steered.log, steered.out,
                  stock.log, stock.out);
    return steered;
}

void test_job_store(test_daemon *daemon, const char *problem, const char *result)
{
    const char *body =
        test_requote("{'records':[{'device':'Stand-in GPU sm_9.0 2GiB 4SM','key':{'problem':%s,"
                     "'versions':{'cublaslt':130100,'cudnn':91900}},'result':%s}]}",
                     problem, result);
    test_reply reply = test_post(daemon, "/v1/records", body);
    if (reply.code != 200)
        test_fail("%s", reply.text);
}

void test_job_tune_misses(test_daemon *daemon)
{
    test_atdb(daemon, NULL, 0, TEST_LIST("tune", "--misses", "--effort", "exhaustive"));
}

test_daemon *test_job_daemon(const char *const *steps)
{
    test_daemon *daemon = test_daemon_new();
    test_standin_start(daemon, TEST_LIST("AUTOTUNED_TUNE_MISSES=off"));
    if (steps) {
        test_job_run(daemon, (test_job){.steps = steps});
        test_job_tune_misses(daemon);
    }
    return daemon;
}
