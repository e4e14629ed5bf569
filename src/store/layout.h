/* LMDB's file layout (its data version 1, on 64 bits), for pages.c and tree.c alone. */
#ifndef ATDB_STORE_LAYOUT_H
#define ATDB_STORE_LAYOUT_H

#include "store/tree.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#define MAGIC 0xBEEFC0DEU
#define NO_PAGE UINT64_MAX

enum { HEADER_PAGES = 2, SMALLEST_PAGE = 4096, LARGEST_PAGE = 32768 };
enum { BRANCH = 1, LEAF = 2, OVERFLOW = 4, HEADER = 8 }; /* a page's flags */
enum { BIG_VALUE = 1, TABLE_VALUE = 2 };                 /* a leaf node's */
enum { INTEGER_KEYS = 8, TREE_FLAGS = 0x7e };            /* a tree's */

typedef struct page {
    uint64_t number;
    uint16_t unused, flags;
    uint16_t lower, upper; /* the free space; together, the length of a run of overflow pages */
    uint16_t offsets[];
} page;

typedef struct node {
    uint16_t low, high, flags; /* a value's size and flags, or together a child's number */
    uint16_t key_bytes;
    uint8_t key[]; /* and then the value */
} node;

typedef struct tree {
    uint32_t page_bytes; /* in a header's first tree only */
    uint16_t flags, depth;
    uint64_t branches, leaves, overflows, entries, root;
} tree;

typedef struct header {
    uint64_t number;
    uint16_t unused, flags, bounds[2];
    uint32_t magic, version;
    uint64_t address, map_bytes;
    tree free_list, directory;
    uint64_t last_page, commit;
} header;

static inline atdb_status fault(uint64_t number, const char *what, atdb_error *err)
{
    return atdb_fail(err, ATDB_ERR_DAMAGED,
                     "data.mdb is damaged: page %" PRIu64 " %s" ATDB_DAMAGE_ADVICE, number, what);
}

static inline uint64_t word_at(const uint8_t *at)
{
    uint64_t word = 0;
    memcpy(&word, at, sizeof word);
    return word;
}

static inline size_t value_bytes(const node *n)
{
    return n->low | (size_t)n->high << 16;
}

static inline uint64_t child_of(const node *n)
{
    return value_bytes(n) | (uint64_t)n->flags << 32;
}

static inline size_t node_count(const page *p)
{
    return (p->lower - sizeof *p) / sizeof *p->offsets;
}

static inline const node *node_at(const page *p, size_t index)
{
    return (const node *)((const uint8_t *)p + p->offsets[index]);
}

static inline uint64_t overflow_pages(const page *first)
{
    return first->lower | (uint64_t)first->upper << 16;
}

static inline bool is_header(const header *h)
{
    return h->flags == HEADER && h->magic == MAGIC && h->version == 1 && h->last_page;
}

/* Whether a branch or leaf has nodes, and they fill it to its end with no gap or overlap. */
bool atdb_page_is_filled(const page *p, size_t page_bytes);

#endif
