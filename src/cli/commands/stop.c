/* atdb stop: ends this user's private daemon. */
#include "cli/cli.h"
#include "cli/output/output.h"
#include "cli/private_daemon.h"
#include "cli/sharing.h"

static atdb_status print_json(const atdb_stopped *stopped, atdb_error *err)
{
    atdb_line line = {0};
    atdb_line_set(&line, "stopped", json_boolean(stopped->pid));
    if (stopped->pid)
        atdb_line_number(&line, "pid", (uint64_t)stopped->pid);
    atdb_line_text(&line, "store", stopped->store.text);
    return atdb_line_print(&line, err);
}

/* What it has tuned while idle, no job has put in the shared folder yet. */
static void share_first(atdb_cli *cli)
{
    atdb_error err;
    if (cli->given[ATDB_OPT_SHARED_DIR] && atdb_private_is_running() &&
        (atdb_cli_connect(cli, &err) != ATDB_OK || atdb_cli_push_shared(cli, &err) != ATDB_OK))
        atdb_say(stderr, "atdb: its latest results were not shared: %s", err.message);
    atdb_http_close(cli->http);
    cli->http = NULL;
}

static atdb_status run(atdb_cli *cli, const atdb_list *list, atdb_error *err)
{
    (void)list;
    atdb_stopped stopped;
    if (cli->given[ATDB_OPT_SERVER])
        return atdb_misuse(cli, err, "stop ends only the private daemon, so it takes no --server");
    share_first(cli);
    ATDB_TRY(atdb_private_stop(atdb_cli_timeout_ms(cli), &stopped, err));
    if (cli->given[ATDB_OPT_JSON])
        return print_json(&stopped, err);
    atdb_say(stdout, "%s%s%s",
             stopped.pid ? "Stopped the private daemon." : "No private daemon is running.",
             *stopped.store.text ? " Its store is " : "", stopped.store.text);
    return ATDB_OK;
}

const atdb_command atdb_command_stop = {
    .name = "stop",
    .summary = "stop the private daemon, and free its store and sockets",
    .details =
        "Stops the daemon that atdb started for this user, and waits up to --timeout until it has\n"
        "let go of its store and sockets. Results and queued work stay in the store, whose folder\n"
        "is printed. It is no failure if none is running, and no other daemon is ever stopped.\n"
        "The next command that needs a daemon starts it again; a running job goes on without.\n",
    .examples = "  atdb stop\n",
    .run = run,
};
