/* Building a text file into the program. .make/embedded.mk must name it too. */
#ifndef ATDB_BASE_EMBED_H
#define ATDB_BASE_EMBED_H

/* Declares `symbol` as the file's text and a NUL. The path is from the root of the tree. */
// NOLINTBEGIN(bugprone-macro-parentheses): it is a name
#define ATDB_EMBED_TEXT(symbol, path)                                                              \
    __asm__(".pushsection .rodata\n" #symbol ":\n"                                                 \
            ".incbin \"" path "\"\n"                                                               \
            ".byte 0\n"                                                                            \
            ".popsection");                                                                        \
    extern const char symbol[] __attribute__((visibility("hidden")))
// NOLINTEND(bugprone-macro-parentheses)

#endif
