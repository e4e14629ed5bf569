/* atdb dashboard: says where the daemon's dashboard is, and opens it on a desktop. */
#include "cli/cli.h"

#include "base/detach.h"
#include "base/spool.h"
#include "cli/output/output.h"
#include "cli/sharing.h"
#include "watch.pb-c.h"

#include <stdlib.h>
#include <unistd.h>

/* Through a file that only this user can read, since anyone can see a program's arguments. */
static atdb_status open_in_browser(const char *url, atdb_error *err)
{
    atdb_path folder;
    atdb_path page;
    FILE *html = NULL;
    ATDB_TRY(atdb_runtime_folder(true, &folder, err));
    ATDB_TRY(atdb_path_format(&page, err, "%s/dashboard.html", folder.text));
    ATDB_TRY(atdb_spool_open_in_memory(&html, err));
    fprintf(html, "<!doctype html><meta http-equiv=refresh content='0; url=%s'>\n", url);
    const atdb_status status = atdb_spool_publish(html, page.text, err);
    fclose(html);
    if (status == ATDB_OK && fflush(stdout) == 0 && fork() == 0) {
        atdb_silence(STDERR_FILENO);
        atdb_detach(NULL, 0);
        execlp("xdg-open", "xdg-open", page.text, NULL);
        _exit(127);
    }
    return status;
}

static atdb_status run(atdb_cli *cli, const atdb_list *list, atdb_error *err)
{
    (void)list;
    cli->needs_daemon = true;
    ATDB_TRY(atdb_cli_connect(cli, err));
    ATDB_TRY(atdb_cli_pull_shared_reports(cli, err));
    const atdb_endpoint *endpoint = atdb_http_endpoint(cli->http);
    Atdb__DashboardAddress *address = NULL;
    const Atdb__DashboardAddress empty = ATDB__DASHBOARD_ADDRESS__INIT; /* makes it a POST */
    const atdb_http_request request = {.path = "/v1/dashboard",
                                       .body = &empty.base,
                                       .reply_type = &atdb__dashboard_address__descriptor,
                                       .needs_trust = true};
    if (*endpoint->socket)
        ATDB_TRY(atdb_cli_call(cli, &cli->arena, request, &address, err));
    const char *url = address ? address->url : endpoint->name;

    if (cli->given[ATDB_OPT_JSON]) {
        atdb_line line = {0};
        atdb_line_text(&line, "url", url);
        return atdb_line_print(&line, err);
    }
    atdb_say(stdout, "%s", url);
    const bool has_desktop =
        isatty(STDOUT_FILENO) && (getenv("DISPLAY") || getenv("WAYLAND_DISPLAY"));
    return address && has_desktop ? open_in_browser(url, err) : ATDB_OK;
}

const atdb_command atdb_command_dashboard = {
    .name = "dashboard",
    .summary = "open the dashboard, with recent runs and what they saved",
    .details =
        "Prints the dashboard's address. A daemon on your Unix socket, such as the private one,\n"
        "opens a port on loopback for it, which is of no use to anyone without that address.\n"
        "On a desktop it opens in the browser. From another host, forward the port with ssh -L.\n",
    .examples = "  atdb dashboard\n",
    .run = run,
};
