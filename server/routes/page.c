/* GET / and GET /dashboard/{file}: the files of server/dashboard, which are built into the daemon.
 * They hold nothing of the store, so a browser gets them before it has a token. */
#include "server/routes/routes.h"

#include "base/embed.h"

#include <string.h>

/* Only our own files run or load, and no script can turn text into markup. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

// clang-format off
#define FILES(X)                                                                                   \
    X(index, html) X(style, css) X(icon, svg) X(main, js) X(api, js) X(view, js) X(devices, js)    \
    X(results, js) X(plot, js) X(record, js) X(queue, js) X(misses, js) X(export, js)    \
    X(runs, js) X(fleet, js) X(wrong, js)
// clang-format on

#define TYPE_html "text/html; charset=utf-8"
#define TYPE_css "text/css; charset=utf-8"
#define TYPE_js "text/javascript; charset=utf-8"
#define TYPE_svg "image/svg+xml"

#define EMBED(stem, extension)                                                                     \
    ATDB_EMBED_TEXT(atdb_dashboard_##stem, "server/dashboard/" #stem "." #extension);
FILES(EMBED)

#define ROW(stem, extension) {#stem "." #extension, TYPE_##extension, atdb_dashboard_##stem},
static const struct file {
    const char *name, *type, *text;
} files[] = {FILES(ROW)};

static void print_file(FILE *to, const void *file)
{
    fputs(((const struct file *)file)->text, to);
}

atdb_status atdb_handle_page(atdb_request *request, atdb_error *err)
{
    request->reply.header_name = "Content-Security-Policy";
    request->reply.header_value = POLICY;
    return atdb_reply_text(request, files->type, print_file, files, err);
}

atdb_status atdb_handle_page_file(atdb_request *request, atdb_error *err)
{
    for (const struct file *file = files + 1; file < files + ATDB_COUNT(files); file++) {
        if (strcmp(file->name, request->captures[0]) == 0) {
            request->reply.header_name = "X-Content-Type-Options";
            request->reply.header_value = "nosniff";
            return atdb_reply_text(request, file->type, print_file, file, err);
        }
    }
    return atdb_fail(err, ATDB_MISS, "the dashboard has no file '%.64s'", request->captures[0]);
}
