#include "problem/device.h"

#include "problem/utf8.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GIB (UINT64_C(1) << 30)

atdb_identifier atdb_device_identify(const atdb_device *device)
{
    atdb_identifier id = {ATDB_UNKNOWN_DEVICE};
    if (*device->name && device->major && device->memory_bytes && device->multiprocessors)
        snprintf(id.text, sizeof id.text,
                 "%s sm_%" PRIu32 ".%" PRIu32 " %" PRIu64 "GiB %" PRIu32 "SM", device->name,
                 device->major, device->minor, (device->memory_bytes + GIB - 1) / GIB,
                 device->multiprocessors);
    return id;
}

/* Reads a number and the text that must follow it. */
static bool take_number(const char **at, const char *suffix, uint32_t *out)
{
    char *end = NULL;
    *out = (uint32_t)strtoul(*at, &end, 10);
    if (end == *at || strncmp(end, suffix, strlen(suffix)) != 0)
        return false;
    *at = end + strlen(suffix);
    return true;
}

bool atdb_identifier_parse(const char *identifier, atdb_device *out)
{
    atdb_device device = {0};
    uint32_t gib = 0;
    const char *at = strstr(identifier, " sm_");
    if (!at || (size_t)(at - identifier) >= sizeof device.name)
        return false;
    memcpy(device.name, identifier, (size_t)(at - identifier));
    at += strlen(" sm_");
    if (!take_number(&at, ".", &device.major) || !take_number(&at, " ", &device.minor) ||
        !take_number(&at, "GiB ", &gib) || !take_number(&at, "SM", &device.multiprocessors) || *at)
        return false;
    device.memory_bytes = gib * GIB;
    *out = device;
    return true;
}

atdb_status atdb_identifier_check(const char *identifier, atdb_error *err)
{
    size_t length = identifier ? strlen(identifier) : 0;
    if (length == 0)
        return atdb_fail(err, ATDB_ERR_INVALID, "the device identifier is missing");
    if (length > ATDB_MAX_IDENTIFIER_BYTES)
        return atdb_fail(err, ATDB_ERR_LIMIT,
                         "the device identifier has %zu bytes; the limit is %d", length,
                         ATDB_MAX_IDENTIFIER_BYTES);
    if (!atdb_utf8_valid(identifier, length))
        return atdb_fail(err, ATDB_ERR_INVALID, "the device identifier is not UTF-8");
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)identifier[i] < ' ' || identifier[i] == 0x7f)
            return atdb_fail(err, ATDB_ERR_INVALID,
                             "the device identifier has a control character at byte %zu", i);
    if (strcmp(identifier, ATDB_UNKNOWN_DEVICE) == 0)
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "'" ATDB_UNKNOWN_DEVICE "' is a GPU that could not be read, and nothing "
                         "is stored under it");
    return ATDB_OK;
}
