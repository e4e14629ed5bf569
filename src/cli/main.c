/* atdb: runs one command, and turns its outcome into a message and an exit status. */
#include "cli/environment.h"
#include "cli/output/output.h"
#include "cli/sharing.h"
#include "protobuf/json.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

static atdb_status run_command(atdb_cli *cli, atdb_error *err)
{
    atdb_list list = {0};
    atdb_status status = ATDB_OK;
    ATDB_TRY(atdb_cli_check_sharing(cli, err));
    atdb_cli_say_variables(cli, false);
    if (cli->command->operands != ATDB_JOB) /* which would inherit it */
        signal(SIGXFSZ, SIG_IGN); /* so that a file size limit is an error we can clean up after */
    if (cli->command->operands == ATDB_PROBLEMS && !cli->given[ATDB_OPT_MISSES])
        status = atdb_cli_read_problems(cli, &list, err);
    if (status == ATDB_OK)
        status = cli->command->run(cli, &list, err);
    atdb_list_free(&list);
    if (!cli->command->changes_records || cli->given[ATDB_OPT_DRY_RUN])
        return status;
    if (status == ATDB_OK)
        return atdb_cli_push_shared(cli, err);
    /* One that failed may have done part of its work, and an audit with a finding always fails. */
    atdb_error why;
    if (atdb_cli_push_shared(cli, &why) != ATDB_OK && strcmp(why.message, err->message) != 0)
        atdb_say(stderr, "atdb: %s", why.message);
    return status;
}

static atdb_status run(atdb_cli *cli, char *const *argv, atdb_error *err)
{
    atdb_status status = atdb_cli_parse(cli, argv, err);
    if (status != ATDB_OK)
        cli->misused = true;
    else if (cli->given[ATDB_OPT_HELP])
        atdb_cli_help(cli->command);
    else if (cli->given[ATDB_OPT_VERSION])
        puts("atdb " ATDB_VERSION);
    else
        status = run_command(cli, err);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == ATDB_OK)
        return atdb_fail(err, ATDB_ERR_IO, "writing to standard output: %s", strerror(errno));
    return status;
}

int main(int argc, char **argv)
{
    atdb_cli cli = {.arena = ATDB_ARENA(ATDB_HTTP_ARENA_BYTES)};
    atdb_error err;
    atdb_json_watch_memory();
    atdb_status status = run(&cli, argv + (argc > 0), &err);
    if (status != ATDB_OK) {
        atdb_say(stderr, "atdb: %s", err.message);
        atdb_cli_say_variables(&cli, true);
    }
    if (cli.misused)
        atdb_say(stderr, "See `atdb%s%s --help`.", cli.command ? " " : "",
                 cli.command ? cli.command->name : "");
    atdb_http_close(cli.http);
    atdb_arena_free(&cli.arena);
    return status == ATDB_OK ? 0 : cli.misused ? EXIT_USAGE : EXIT_FAILED;
}
