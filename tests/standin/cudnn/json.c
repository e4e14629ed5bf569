/* The stand-in's cuDNN: a plan as JSON, and back. Like the real one it holds the whole graph, so a
 * plan restored for another graph computes that other graph. */
#include "tests/standin/core/image.h"
#include "tests/standin/cudnn/dnn.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPENING "{\"cudnnVersion\":91900,\"checksum\":\"%016" PRIx64 "\",\"config\":\""
#define CLOSING "\"}"
enum {
    OPENING_BYTES = sizeof "{'cudnnVersion':91900,'checksum':'0123456789abcdef','config':'" - 1
};

/* Numbers between spaces: the type, then each attribute, then -1. */
static void write_descriptor(FILE *to, const dnn_descriptor *descriptor)
{
    fprintf(to, "%d ", descriptor->type);
    for (const dnn_attribute *at = descriptor->attributes; at; at = at->next) {
        if (at->type == CUDNN_TYPE_HANDLE || at->type == CUDNN_TYPE_VOID_PTR)
            continue;
        fprintf(to, "%d %d %" PRId64 " ", at->name, at->type, at->count);
        for (int64_t i = 0; i < at->count; i++) {
            int64_t value = 0;
            memcpy(&value, (char *)at->values + i * dnn_type_bytes(at->type),
                   dnn_type_bytes(at->type));
            if (at->type == CUDNN_TYPE_BACKEND_DESCRIPTOR)
                write_descriptor(to, ((dnn_descriptor **)at->values)[i]);
            else
                fprintf(to, "%" PRId64 " ", value);
        }
    }
    fputs("-1 ", to);
}

void dnn_json_put(dnn_descriptor *plan)
{
    char *body = NULL;
    char *json = NULL;
    size_t bytes = 0;
    FILE *stream = open_memstream(&body, &bytes);
    if (!stream)
        standin_abort("cannot write a plan", "the host is out of memory");
    write_descriptor(stream, dnn_child(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
    fputs(strcmp(program_invocation_short_name, "atdb-worker") == 0 ? BY_TUNER : "", stream);
    fclose(stream);
    int length = asprintf(&json, OPENING "%s" CLOSING, standin_checksum((void *)body, bytes), body);
    if (length < 0)
        standin_abort("cannot write a plan", "the host is out of memory");
    dnn_put(plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, length + 1, json);
    free(json);
    free(body);
}

static int64_t read_number(char **text)
{
    return strtoll(*text, text, 10);
}

static dnn_descriptor *read_descriptor(char **text)
{
    dnn_descriptor *made = dnn_new(read_number(text));
    for (int64_t name = 0; (name = read_number(text)) >= 0;) {
        cudnnBackendAttributeType_t type = read_number(text);
        int64_t count = read_number(text);
        bool nested = type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
        void *values = standin_new(count * dnn_type_bytes(type));
        for (int64_t i = 0; i < count; i++) {
            if (nested)
                ((dnn_descriptor **)values)[i] = read_descriptor(text);
            else
                memcpy((char *)values + i * dnn_type_bytes(type), &(int64_t){read_number(text)},
                       dnn_type_bytes(type));
        }
        dnn_put(made, name, type, count, values);
        for (int64_t i = 0; nested && i < count; i++)
            dnn_free(((dnn_descriptor **)values)[i]);
        free(values);
    }
    made->finalised = true;
    return made;
}

dnn_descriptor *dnn_json_read(const char *json, size_t size)
{
    char opening[OPENING_BYTES + 1];
    size_t length = strnlen(json, size);
    if (length < OPENING_BYTES + strlen(CLOSING))
        return NULL;
    char *body = (char *)json + OPENING_BYTES;
    size_t bytes = length - OPENING_BYTES - strlen(CLOSING);
    snprintf(opening, sizeof opening, OPENING, standin_checksum((void *)body, bytes));
    if (memcmp(json, opening, OPENING_BYTES) != 0 ||
        memcmp(body + bytes, CLOSING, strlen(CLOSING)) != 0)
        return NULL;
    return read_descriptor(&body);
}
