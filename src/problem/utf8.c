#include "problem/utf8.h"

#include <stdint.h>
#include <string.h>

/* The length of the character at `at`, or 0 if it is cut, overlong, a surrogate or too large. */
static size_t character_bytes(const unsigned char *at, size_t left)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*at < 0x80)
        return 1;
    size_t length = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
    if (*at < 0xc0 || *at >= 0xf8 || length > left)
        return 0;
    uint32_t code = *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

bool atdb_utf8_valid(const char *text, size_t length)
{
    size_t at = 0;
    while (at < length && !(text[at] & 0x80))
        at++;
    while (at < length) {
        size_t step = character_bytes((const unsigned char *)text + at, length - at);
        if (!step)
            return false;
        at += step;
    }
    return true;
}

void atdb_utf8_repair(char *text)
{
    for (size_t at = 0, length = strlen(text); at < length;) {
        size_t step = character_bytes((const unsigned char *)text + at, length - at);
        if (!step)
            text[at] = '?';
        at += step ? step : 1;
    }
}
