#include "server/routes/parameters.h"

#include "server/limits.h"
#include "server/search/ranking.h"

#include <string.h>

typedef enum value_type { TEXT, ANY_TEXT, SWITCH, LIMIT, NUMBER, WORD } value_type;

#define WORDS(...)                                                                                 \
    (const char *const[])                                                                          \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }

#define VERSION "^([0-9]{5,7}|[0-9]{1,3}(\\.[0-9]{1,2}){2}(\\.[0-9]+)?)$"
#define KIND "(gemm|conv|plan|foreign|deny|alias|range|attention|artifact|chunk)"

// clang-format off
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that the table reads */
static const struct meaning {
    const char *name;
    value_type type;
    const char *description;
    const char *const *words;
    const char *pattern;
    const char *route; /* if it means this only there; such a row comes first */
    bool required;
} meanings[] = {
    {"id", TEXT, "The job's id.", .route = "getJob"},
    {"id", TEXT, "The job's id.", .route = "cancelJob"},
    {"id", TEXT, .description = "A device's identifier, as GET /v1/devices gives it."},
    {"device", TEXT, "The device of entries that name none.", .route = "importRecords"},
    {"device", TEXT, .description = "Only this device's records."},
    {"hash", TEXT, "A key's hash.", .pattern = "^[0-9a-fA-F]{32}$"},
    {"library", WORD, "Only this library's records.",
     .words = WORDS("cublaslt", "cudnn", "inductor", "triton", "cuda_jit", "tunableop", "xla", "tensorflow")},
    {"cublaslt", TEXT, "Only records for this version, such as 13.1.0.", .pattern = VERSION},
    {"cudnn", TEXT, "Only records for this version, such as 9.19.0.", .pattern = VERSION},
    {"cuda_major", NUMBER, .description = "Only records for this major version of CUDA."},
    {"kind", TEXT, "Only records of these kinds.", .pattern = "^" KIND "(," KIND ")*$"},
    {"older_than", TEXT, "An age such as 12h or 90d, or a date such as 2026-01-31.",
     .pattern = "^([0-9.]+ ?(s|min|h|d|w)|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2})$"},
    {"host", TEXT, .description = "Only records measured on this host."},
    {"gpu", TEXT, .description = "Only records measured on the GPU with this UUID."},
    {"limit", LIMIT, .description = "At most this many."},
    {"after", ANY_TEXT, .description = "The 'next' of the page before."},
    {"q", ANY_TEXT, .description = "Words that a record must all have, in any letter case."},
    {"sort", WORD, "What to sort by; subject unless given.", .words = WORDS(ATDB_SORT_WORDS)},
    {"order", WORD, "Ascending unless given.", .words = WORDS(ATDB_ORDER_WORDS)},
    {"from", TEXT, "The old versions, such as cublaslt=13.1.0,cudnn=9.14.0.", .required = true},
    {"to", TEXT, "The new versions.", .required = true},
    {"format", WORD, "Unless given, an export is a map, and an import's format is detected.",
     .words = WORDS("atdb", "json", "tunableop", "xla", "tensorflow")},
    {"scope", TEXT, .description = "What a framework's entries are valid for."},
    {"layout", TEXT, .description = "Which of the entries that cannot share a file."},
    {"encoding", WORD, "Of XLA's file.", .words = WORDS("text", "binary")},
    {"validators", TEXT, .description = "Of the PyTorch job that is to read a TunableOp file."},
    {"workspace", NUMBER, .description = "The most bytes of workspace that a winner may need."},
    {"singly", SWITCH, .description = "Each size by itself, with those that are only checked."},
    {"all_results", SWITCH, .description = "Also list the tuned problems outside any range."},
    {"dry_run", SWITCH, .description = "Say what would change, and change nothing."},
    {"trust_plans", SWITCH, .description = "Also take compiled plans, which hold GPU code."},
    {"restore", SWITCH, .description = "Bring deleted records back. This needs the right to delete."},
    {"deletions", SWITCH, .description = "Apply the file's deletions. This needs the right to delete."},
    {"assume_aligned", SWITCH, .description = "Also write rows that skip a misaligned GEMM."},
    {"repair", SWITCH, .description = "Drop what is damaged. This needs the right to delete."},
    {"sha256", TEXT, "A chunk's digest.", .pattern = "^[0-9a-fA-F]{64}$"},
    {"file", TEXT, .description = "A name such as style.css."},
};
// clang-format on

static json_t *describe_words(const char *const *words)
{
    json_t *list = json_array();
    for (; *words; words++) {
        if (json_array_append_new(list, json_string(*words)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return json_pack("{s:s, s:o}", "type", "string", "enum", list);
}

static json_t *describe_value(const struct meaning *meaning)
{
    switch (meaning->type) {
    case SWITCH: /* a bare name is true */
        return json_pack("{s:[{s:s}, {s:s, s:[sss]}]}", "anyOf", "type", "boolean", "type",
                         "string", "enum", "1", "0", "");
    case LIMIT:
        return json_pack("{s:s, s:i, s:i}", "type", "integer", "minimum", 1, "maximum",
                         ATDB_MAX_PAGE_RECORDS);
    case NUMBER:
        return json_pack("{s:s, s:i}", "type", "integer", "minimum", 0);
    case WORD:
        return describe_words(meaning->words);
    default:
        return json_pack("{s:s, s:i, s:s*}", "type", "string", "minLength", meaning->type == TEXT,
                         "pattern", meaning->pattern);
    }
}

static json_t *describe(const atdb_route *route, const char *name, size_t length, bool in_path)
{
    for (const struct meaning *m = meanings; m < meanings + ATDB_COUNT(meanings); m++)
        if (strncmp(m->name, name, length) == 0 && !m->name[length] &&
            (!m->route || strcmp(m->route, route->name) == 0))
            return json_pack("{s:s, s:s, s:b, s:s, s:o}", "name", m->name, "in",
                             in_path ? "path" : "query", "required", in_path || m->required,
                             "description", m->description, "schema", describe_value(m));
    return NULL;
}

json_t *atdb_parameters_describe(const atdb_route *route)
{
    json_t *list = json_array();
    int failed = 0;
    for (const char *at = route->pattern; (at = strchr(at, '{')); at++)
        failed |= json_array_append_new(list, describe(route, at + 1, strcspn(at + 1, "}"), true));
    for (size_t i = 0; i < ATDB_MAX_PARAMETERS && route->parameters[i]; i++) {
        const char *name = route->parameters[i];
        failed |= json_array_append_new(list, describe(route, name, strlen(name), false));
    }
    if (!failed)
        return list;
    json_decref(list);
    return NULL;
}
