#include "formats/text.h"

#include "problem/utf8.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

static bool starts_with(atdb_bytes bytes, const char *mark, size_t size)
{
    return bytes.size >= size && memcmp(bytes.data, mark, size) == 0;
}

/* Without a mark, UTF-16 shows by the zero halves of its first two characters. */
static const char *encoding_of(atdb_bytes bytes)
{
    const uint8_t *b = bytes.data;
    if (starts_with(bytes, "\xff\xfe\0\0", 4))
        return "UTF-32LE";
    if (starts_with(bytes, "\0\0\xfe\xff", 4))
        return "UTF-32BE";
    if (starts_with(bytes, "\xff\xfe", 2) || (bytes.size >= 4 && b[0] && !b[1] && b[2] && !b[3]))
        return "UTF-16LE";
    if (starts_with(bytes, "\xfe\xff", 2) || (bytes.size >= 4 && !b[0] && b[1] && !b[2] && b[3]))
        return "UTF-16BE";
    return atdb_utf8_valid((const char *)b, bytes.size) ? NULL : "WINDOWS-1252";
}

/* `text` has room for three bytes for each of the input's. */
static atdb_status convert(const char *encoding, atdb_bytes bytes, char *text, size_t *length,
                           atdb_error *err)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return atdb_fail(err, ATDB_ERR_UNSUPPORTED,
                         "it is %s, which this system cannot convert (%s); save it as UTF-8",
                         encoding, strerror(errno));
    char *from = (char *)bytes.data;
    char *to = text;
    size_t left = bytes.size;
    size_t room = 3 * bytes.size;
    (void)iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    if (left)
        return atdb_fail(err, ATDB_ERR_INVALID, "it is not text: byte %zu is neither UTF-8 nor %s",
                         bytes.size - left, encoding);
    *length = (size_t)(to - text);
    return ATDB_OK;
}

/* A mark can also lead a later line, where files were joined; Ctrl-Z ends a DOS file. */
static void tidy_lines(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        if ((to == text || to[-1] == '\n') && strncmp(from, "\xef\xbb\xbf", 3) == 0) {
            from += 2;
        } else if (*from == '\r') {
            *to++ = '\n';
            from += from[1] == '\r' && from[2] == '\n' ? 2 : from[1] == '\n';
        } else if (*from != '\x1a' || from[1]) {
            *to++ = *from;
        }
    }
    *to = '\0';
}

bool atdb_text_is_utf8(atdb_bytes bytes)
{
    return !encoding_of(bytes);
}

atdb_status atdb_text_refuse_containers(atdb_bytes bytes, atdb_error *err)
{
    if (starts_with(bytes, "PK\3\4", 4) || starts_with(bytes, "\xd0\xcf\x11\xe0", 4))
        return atdb_fail(err, ATDB_ERR_INVALID,
                         "it is a spreadsheet workbook or a zip file; save the sheet as CSV");
    if (starts_with(bytes, "\x1f\x8b", 2))
        return atdb_fail(err, ATDB_ERR_INVALID, "it is compressed; gunzip it first");
    return ATDB_OK;
}

atdb_status atdb_text_decode(atdb_bytes bytes, char **out, atdb_error *err)
{
    ATDB_TRY(atdb_text_refuse_containers(bytes, err));
    const char *encoding = encoding_of(bytes);
    size_t length = bytes.size;
    char *text = malloc((encoding ? 3 : 1) * bytes.size + 1);
    if (!text)
        return atdb_fail_nomem(err);
    atdb_status status = ATDB_OK;
    if (encoding)
        status = convert(encoding, bytes, text, &length, err);
    else if (length)
        memcpy(text, bytes.data, length);
    if (status == ATDB_OK && memchr(text, 0, length))
        status = atdb_fail(err, ATDB_ERR_INVALID, "it is not text: it holds a NUL");
    if (status != ATDB_OK) {
        free(text);
        return status;
    }
    text[length] = '\0';
    tidy_lines(text);
    *out = text;
    return ATDB_OK;
}

char *atdb_text_trim(char *text)
{
    static const char *const spaces[] = {" ",      "\t",     "\n",     "\r",     "\u00a0",
                                         "\u2009", "\u200b", "\u202f", "\u3000", "\ufeff"};
    size_t length = strlen(text);
    for (size_t before = 0; before != length;) {
        before = length;
        for (size_t i = 0; i < ATDB_COUNT(spaces); i++) {
            size_t size = strlen(spaces[i]);
            if (length >= size && memcmp(text, spaces[i], size) == 0) {
                text += size;
                length -= size;
            }
            if (length >= size && memcmp(text + length - size, spaces[i], size) == 0)
                length -= size;
        }
    }
    text[length] = '\0';
    return text;
}

static const char *skip_punctuation(const char *at)
{
    for (;; at++) {
        if (at[0] == '\xc2' && at[1] == '\xa0')
            at++;
        else if (*at != ' ' && *at != '_' && *at != '-' && *at != '\n')
            return at;
    }
}

bool atdb_word_is_among(const char *word, const char *words)
{
    while (*words) {
        const char *at = skip_punctuation(word);
        const char *end = words + strcspn(words, " ");
        for (; words < end && (*words == '_' || *words == tolower((unsigned char)*at)); words++)
            at = *words == '_' ? at : skip_punctuation(at + 1);
        if (words == end && !*at)
            return true;
        words = end + (*end == ' ');
    }
    return false;
}

void atdb_text_defuse(char *text)
{
    atdb_utf8_repair(text);
    unsigned char *to = (unsigned char *)text;
    for (const unsigned char *from = to; *from; from++) {
        bool high_control = from[0] == 0xc2 && from[1] < 0xa0;
        from += high_control;
        *to++ = high_control || *from < ' ' || *from == 0x7f ? ' ' : *from;
    }
    *to = '\0';
}
