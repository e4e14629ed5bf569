#include "record/phrase.h"

#include "record/ban.h"
#include "record/plan_block.h"
#include "tensorflow.pb-c.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { KEY_PREVIEW_BYTES = 80 };

atdb_phrase atdb_phrase_of(const char *format, ...)
{
    atdb_phrase phrase;
    va_list args;
    va_start(args, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, args);
    va_end(args);
    return phrase;
}

atdb_phrase atdb_phrase_count(uint64_t count, const char *noun)
{
    return atdb_phrase_of("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

atdb_phrase atdb_phrase_versions(atdb_versions versions)
{
    char number[32];
    atdb_phrase phrase = {""};
    atdb_version_describe(versions.cublaslt, number, sizeof number);
    if (versions.cublaslt)
        phrase = atdb_phrase_of("cuBLASLt %s%s", number, versions.cudnn ? ", " : "");
    atdb_version_describe(versions.cudnn, number, sizeof number);
    if (versions.cudnn)
        atdb_append(phrase.text, sizeof phrase.text, "cuDNN %s", number);
    if (!*phrase.text)
        phrase = atdb_phrase_of("no libraries");
    if (versions.cuda_major && versions.cuda_major != versions.cublaslt / 10000)
        atdb_append(phrase.text, sizeof phrase.text, ", CUDA %" PRIu32, versions.cuda_major);
    return phrase;
}

atdb_phrase atdb_phrase_problem(const atdb_problem *problem)
{
    atdb_phrase phrase;
    atdb_problem_describe(problem, phrase.text, sizeof phrase.text);
    return phrase;
}

atdb_phrase atdb_phrase_recipe(const Atdb__Recipe *recipe)
{
    atdb_phrase phrase = {"-"};
    const atdb_recipe plain = atdb_recipe_decode(recipe);
    if (recipe)
        atdb_recipe_describe(&plain, phrase.text, sizeof phrase.text);
    return phrase;
}

atdb_phrase atdb_phrase_engine(const Atdb__PlanKey *plan)
{
    Atdb__Recipe recipe = ATDB__RECIPE__INIT;
    recipe.kind_case = ATDB__RECIPE__KIND_ENGINE;
    recipe.engine = plan->engine;
    return atdb_phrase_recipe(plan->engine ? &recipe : NULL);
}

static void append_sizes(atdb_phrase *phrase, const char *name, const int64_t *sizes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        atdb_append(phrase->text, sizeof phrase->text, "%s%" PRId64, i ? "x" : name, sizes[i]);
}

/* The key's first byte is the number of its map; see formats/maps/tensorflow.c. */
static bool phrase_tensorflow_key(const Atdb__ForeignKey *foreign, atdb_phrase *out)
{
    atdb_arena arena = ATDB_ARENA(ATDB_RECORD_ARENA_BYTES);
    Atdb__Tf__ConvParameters *key = NULL;
    const bool readable =
        foreign->key.len > 1 &&
        atdb_message_unpack(&arena, &atdb__tf__conv_parameters__descriptor,
                            (atdb_bytes){foreign->key.data + 1, foreign->key.len - 1}, &key,
                            NULL) == ATDB_OK;
    if (readable) {
        *out = atdb_phrase_of("%sbatch=%" PRId64 " in_depths=%" PRId64 " out_depths=%" PRId64,
                              key->fusion ? "fused " : "", key->batch, key->in_depths,
                              key->out_depths);
        append_sizes(out, " in=", key->in, key->n_in);
        append_sizes(out, " filter=", key->filter, key->n_filter);
        append_sizes(out, " stride=", key->stride, key->n_stride);
    }
    atdb_arena_free(&arena);
    return readable;
}

/* Another framework's key may be binary or pages long, so this is the start of what can be read of
 * it. */
atdb_phrase atdb_phrase_foreign_key(const Atdb__ForeignKey *foreign)
{
    atdb_phrase phrase = {""};
    size_t length = 0;
    size_t at = 0;
    if (strcmp(foreign->format, "tensorflow") == 0 && phrase_tensorflow_key(foreign, &phrase))
        return phrase;
    for (; at < foreign->key.len && length < KEY_PREVIEW_BYTES; at++) {
        bool visible = isgraph(foreign->key.data[at]);
        if (visible || (length && phrase.text[length - 1] != ' '))
            phrase.text[length++] = (char)(visible ? foreign->key.data[at] : ' ');
    }
    if (at < foreign->key.len)
        atdb_append(phrase.text, sizeof phrase.text, "...");
    return phrase;
}

static atdb_phrase phrase_ban(const Atdb__DenyKey *key, const char *reason)
{
    atdb_phrase phrase;
    const atdb_ban ban = atdb_ban_of_key(key, (atdb_versions){0}, reason);
    atdb_ban_describe(&ban, phrase.text, sizeof phrase.text);
    if (*reason)
        atdb_append(phrase.text, sizeof phrase.text, ": %s", reason);
    return phrase;
}

static atdb_phrase phrase_attention(const Atdb__AttentionKey *key, const Atdb__AttentionUse *use)
{
    atdb_phrase phrase = atdb_phrase_of(
        "%s heads=%" PRIu32 " key_heads=%" PRIu32 " head_size=%" PRIu32,
        atdb_name_of(&atdb_dtype_names, key->dtype), key->heads, key->key_heads, key->head_size);
    if (use)
        atdb_append(phrase.text, sizeof phrase.text,
                    ": %" PRIu64 " calls in %s, whose plans take %.0f ms each", use->calls,
                    atdb_phrase_count(use->shapes, "shape").text, (double)use->plan_ns / 1e6);
    return phrase;
}

static atdb_phrase phrase_block(const Atdb__PlanKey *key)
{
    atdb_phrase phrase =
        atdb_phrase_of("plans of %s at lengths [%" PRIu32 ":%" PRIu32, atdb_phrase_engine(key).text,
                       atdb_block_least_length(key), atdb_block_most_length(key));
    if (key->length_step > 1)
        atdb_append(phrase.text, sizeof phrase.text, ":%" PRIu32, key->length_step);
    atdb_append(phrase.text, sizeof phrase.text, "]");
    return phrase;
}

atdb_phrase atdb_phrase_subject(const Atdb__Problem *problem, const Atdb__Record *record)
{
    atdb_problem plain;
    Atdb__Record__BodyCase body = record ? record->body_case : ATDB__RECORD__BODY__NOT_SET;
    switch (problem->kind_case) {
    case ATDB__PROBLEM__KIND_PLAN:
        if (atdb_is_plan_block(problem))
            return phrase_block(problem->plan);
        return atdb_phrase_of("%s, captured and not verified",
                              atdb_phrase_engine(problem->plan).text);
    case ATDB__PROBLEM__KIND_FOREIGN:
        return atdb_phrase_foreign_key(problem->foreign);
    case ATDB__PROBLEM__KIND_DENY:
        return phrase_ban(problem->deny,
                          body == ATDB__RECORD__BODY_DENY ? record->deny->reason : "");
    case ATDB__PROBLEM__KIND_ALIAS:
        return atdb_phrase_of("another name for %s", body == ATDB__RECORD__BODY_ALIAS
                                                         ? record->alias->device
                                                         : "a device");
    case ATDB__PROBLEM__KIND_ARTIFACT:
        return atdb_phrase_of("%.60s%s%s%s", problem->artifact->name,
                              strlen(problem->artifact->name) > 60 ? "..." : "",
                              *problem->artifact->writer ? ", by " : "", problem->artifact->writer);
    case ATDB__PROBLEM__KIND_CHUNK:
        return atdb_phrase_of("a part of some artifact");
    case ATDB__PROBLEM__KIND_ATTENTION:
        return phrase_attention(problem->attention,
                                body == ATDB__RECORD__BODY_ATTENTION ? record->attention : NULL);
    default:
        return atdb_problem_decode(problem, &plain, NULL) == ATDB_OK ? atdb_phrase_problem(&plain)
                                                                     : (atdb_phrase){"-"};
    }
}

atdb_phrase atdb_phrase_libraries(const Atdb__Problem *problem, const Atdb__Versions *versions)
{
    if (problem->kind_case == ATDB__PROBLEM__KIND_ARTIFACT)
        return atdb_phrase_of("%s", problem->artifact->cache);
    if (problem->kind_case == ATDB__PROBLEM__KIND_FOREIGN)
        return atdb_phrase_of("%s %s%s%.60s%s", problem->foreign->format, problem->foreign->layout,
                              *problem->foreign->scope ? " " : "", problem->foreign->scope,
                              strlen(problem->foreign->scope) > 60 ? "..." : "");
    return versions && versions->cublaslt ? atdb_phrase_versions(atdb_versions_decode(versions))
                                          : (atdb_phrase){"-"};
}
