/* What JAX's plugin (src/run/python/jax_plugins/atdb.py) calls, to reach the helper as the rest of
 * a job does. */
#include "preload/connection.h"
#include "preload/settings.h"

#include <stdlib.h>
#include <string.h>

/* Returns the size of the scope's stored results, or 0. The caller frees `*results` either way. */
size_t atdb_preload_load_xla(const char *scope, char **results);
void atdb_preload_save_xla(const char *scope, const char *results, size_t size);

static atdb_helper_call about_scope(atdb_ipc_verb verb, const char *scope)
{
    return (atdb_helper_call){.request = {.verb = verb, .graph_bytes = (uint32_t)strlen(scope)},
                              .graph = scope};
}

size_t atdb_preload_load_xla(const char *scope, char **results)
{
    atdb_helper_call turn = about_scope(ATDB_IPC_LOAD_XLA, scope);
    turn.reply_plan = results;
    *results = NULL;
    return atdb_settings()->on && atdb_connection_ask(&turn) ? turn.reply_plan_bytes : 0;
}

void atdb_preload_save_xla(const char *scope, const char *results, size_t size)
{
    atdb_helper_call turn = about_scope(ATDB_IPC_SAVE_XLA, scope);
    turn.plan = results;
    turn.request.plan_bytes = (uint32_t)size;
    if (atdb_settings()->on && size <= ATDB_IPC_MAX_XLA_BYTES)
        atdb_connection_ask(&turn);
}
