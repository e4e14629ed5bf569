#include "store/tree.h"

#include "store/layout.h"

atdb_status atdb_tree_check_headers(const uint8_t *map, size_t page_bytes, uint64_t commit,
                                    atdb_error *err)
{
    bool is_recent = false;
    for (uint64_t number = 0; number < HEADER_PAGES; number++) {
        const header *h = (const header *)(map + number * page_bytes);
        if (h->flags != HEADER || h->magic != MAGIC)
            return fault(number, "is not LMDB's header", err);
        is_recent |= h->commit >= commit; /* one of the two may be half written */
    }
    return is_recent ? ATDB_OK
                     : fault(commit % HEADER_PAGES, "is not the header that was last written", err);
}

static atdb_status plant(const tree *stated, atdb_tree *t, atdb_error *err)
{
    if (stated->flags || stated->depth > ATDB_DEEPEST_TREE ||
        (stated->root == NO_PAGE) != !stated->depth)
        return fault(stated->root, "is the root of a table with a wrong description", err);
    t->root = stated->root;
    t->pages = stated->branches + stated->leaves + stated->overflows;
    t->depth = stated->depth;
    return ATDB_OK;
}

atdb_status atdb_tree_of_commit(atdb_bytes map, size_t page_bytes, uint64_t commit, atdb_tree *out,
                                atdb_error *err)
{
    const header h = *(const header *)(map.data + commit % HEADER_PAGES * page_bytes);
    if (h.commit != commit || h.last_page >= map.size / page_bytes)
        return fault(commit % HEADER_PAGES, "is not the header that was last written", err);
    *out = (atdb_tree){map.data, h.last_page, .page_bytes = (uint32_t)page_bytes,
                       .is_directory = true};
    return plant(&h.directory, out, err);
}

atdb_status atdb_tree_open(const atdb_tree *directory, const char *name, atdb_tree *out,
                           atdb_error *err)
{
    const atdb_bytes key = atdb_bytes_of(name);
    atdb_bytes value;
    tree stated;
    atdb_tree t = {directory->map, directory->last_page, .page_bytes = directory->page_bytes};
    ATDB_TRY(atdb_tree_find(directory, &key, 1, &value, err));
    if (value.size != sizeof stated)
        return fault(directory->root, "lacks a table", err);
    memcpy(&stated, value.data, sizeof stated);
    ATDB_TRY(plant(&stated, &t, err));
    *out = t;
    return ATDB_OK;
}

static atdb_status locate(const atdb_tree *t, uint64_t number, const page **out, atdb_error *err)
{
    if (number < HEADER_PAGES || number > t->last_page)
        return fault(number, "is named, and lies outside the store", err);
    *out = (const page *)(t->map + number * t->page_bytes);
    return ATDB_OK;
}

static atdb_status misfit(const atdb_tree *t, const page *p, atdb_error *err)
{
    return fault((size_t)((const uint8_t *)p - t->map) / t->page_bytes,
                 "has entries that do not fit it", err);
}

static bool is_leaf(const atdb_tree *t, unsigned level)
{
    return level + 1 == t->depth;
}

static atdb_status check_head(const atdb_tree *t, const page *p, uint64_t number, unsigned level,
                              atdb_error *err)
{
    if (p->number != number || p->flags != (is_leaf(t, level) ? LEAF : BRANCH))
        return fault(number, "has a wrong header", err);
    return node_count(p) - 1 < t->page_bytes / sizeof(node) ? ATDB_OK : misfit(t, p, err);
}

/* NULL unless the node and its key lie within the page. */
static const node *bounded_node(const atdb_tree *t, const page *p, size_t index)
{
    const size_t at = p->offsets[index];
    if (at % 2 || at + sizeof(node) > t->page_bytes)
        return NULL;
    const node *n = (const node *)((const uint8_t *)p + at);
    return at + sizeof *n + n->key_bytes <= t->page_bytes ? n : NULL;
}

static int compare(const node *n, atdb_bytes key)
{
    const size_t size = n->key_bytes;
    const int order = key.size ? memcmp(n->key, key.data, size < key.size ? size : key.size) : 0;
    return order ? order : (int)size - (int)key.size;
}

static atdb_status read_value(const atdb_tree *t, const page *p, const node *n, atdb_bytes *out,
                              atdb_error *err)
{
    const uint8_t *value = n->key + n->key_bytes;
    const size_t size = value_bytes(n);
    const size_t held = n->flags == BIG_VALUE ? sizeof(uint64_t) : size;
    if ((size_t)(value - (const uint8_t *)p) + held > t->page_bytes ||
        n->flags > (t->is_directory ? TABLE_VALUE : BIG_VALUE))
        return misfit(t, p, err);
    if (n->flags == BIG_VALUE) {
        const uint64_t number = word_at(value);
        ATDB_TRY(locate(t, number, &p, err));
        if (p->number != number || p->flags != OVERFLOW ||
            number + overflow_pages(p) > t->last_page + 1 ||
            sizeof *p + size > overflow_pages(p) * t->page_bytes)
            return fault(number, "has a wrong header", err);
        value = (const uint8_t *)p->offsets;
    }
    *out = (atdb_bytes){value, size};
    return ATDB_OK;
}

/* A binary search for the last node whose key is at most `key`, or else the first. */
typedef struct search {
    atdb_bytes key;
    uint64_t number;
    const page *page;
    size_t first, count;
} search;

static atdb_status narrow(const atdb_tree *t, search *s, atdb_error *err)
{
    const size_t half = s->count / 2;
    const node *n = bounded_node(t, s->page, s->first + half);
    if (!n)
        return misfit(t, s->page, err);
    s->first += half & -(size_t)(compare(n, s->key) <= 0); /* no branch, which none could predict */
    s->count -= half;
    return ATDB_OK;
}

/* Asks for every node that the next few steps could read. */
static void prefetch_nodes(const search *s, size_t first, size_t count, unsigned steps)
{
    const uint8_t *n = (const uint8_t *)node_at(s->page, first + count / 2);
    __builtin_prefetch(n);
    __builtin_prefetch(n + sizeof(node) + s->key.size);
    if (steps > 1 && count > 1) {
        prefetch_nodes(s, first, count - count / 2, steps - 1);
        prefetch_nodes(s, first + count / 2, count - count / 2, steps - 1);
    }
}

/* Each search takes one step in turn, so that its next node has arrived by its next turn. One
 * that is alone looks further ahead instead, in the lower pages, which are too many to cache. */
static atdb_status search_level(const atdb_tree *t, unsigned level, search *all, const search *end,
                                atdb_error *err)
{
    const unsigned ahead = end - all == 1 && level + 2 >= t->depth && level > 1 ? 3 : 1;
    for (search *s = all; s < end; s++) {
        ATDB_TRY(locate(t, s->number, &s->page, err));
        atdb_prefetch((atdb_bytes){(const uint8_t *)s->page, is_leaf(t, level) ? 64 : 192});
    }
    for (search *s = all; s < end; s++) {
        ATDB_TRY(check_head(t, s->page, s->number, level, err));
        s->first = 0;
        s->count = node_count(s->page);
        prefetch_nodes(s, s->first, s->count, ahead);
    }
    for (unsigned step = 1, open = true; open; step++) {
        open = false;
        for (search *s = all; s < end; s++) {
            if (s->count == 1)
                continue;
            ATDB_TRY(narrow(t, s, err));
            if (ahead == 1 || step == ahead)
                prefetch_nodes(s, s->first, s->count, ahead);
            open = true;
        }
    }
    return ATDB_OK;
}

atdb_status atdb_tree_find(const atdb_tree *t, const atdb_bytes *keys, size_t count,
                           atdb_bytes *values, atdb_error *err)
{
    search all[ATDB_TREE_BATCH];
    for (size_t i = 0; i < count; i++) {
        all[i] = (search){keys[i], t->root, .page = (const page *)t->map};
        values[i] = (atdb_bytes){0};
    }
    for (unsigned level = 0; level < t->depth; level++) {
        ATDB_TRY(search_level(t, level, all, all + count, err));
        for (size_t i = 0; i < count; i++) {
            const node *n = bounded_node(t, all[i].page, all[i].first);
            if (!n)
                return misfit(t, all[i].page, err);
            all[i].number = child_of(n);
            if (is_leaf(t, level) && compare(n, keys[i]) == 0)
                ATDB_TRY(read_value(t, all[i].page, n, &values[i], err));
        }
    }
    return ATDB_OK;
}

/* Checks all of a page, where a search checks only what it reads. */
static atdb_status inspect(atdb_tree *t, uint64_t number, unsigned level, const page **out,
                           atdb_error *err)
{
    uint64_t *inspected = &t->inspected[level % ATDB_COUNT(t->inspected)];
    ATDB_TRY(locate(t, number, out, err));
    const page *p = *out;
    ATDB_TRY(check_head(t, p, number, level, err));
    if (*inspected == number)
        return ATDB_OK;
    if (!atdb_page_is_filled(p, t->page_bytes))
        return misfit(t, p, err);
    for (size_t i = 0; i < node_count(p); i++) {
        atdb_bytes value;
        if (node_at(p, i)->key_bytes > ATDB_LONGEST_ROW_KEY)
            return misfit(t, p, err);
        if (is_leaf(t, level))
            ATDB_TRY(read_value(t, p, node_at(p, i), &value, err));
    }
    *inspected = number;
    return ATDB_OK;
}

static atdb_status descend(atdb_tree *t, atdb_tree_cursor *cursor, unsigned level, atdb_bytes key,
                           atdb_error *err)
{
    for (; level < t->depth; level++) {
        search s = {key, .number = t->root};
        if (level)
            s.number = child_of(node_at(cursor->pages[level - 1], cursor->indices[level - 1]));
        ATDB_TRY(inspect(t, s.number, level, &s.page, err));
        for (s.count = key.size ? node_count(s.page) : 1; s.count > 1;)
            ATDB_TRY(narrow(t, &s, err));
        s.first += is_leaf(t, level) && compare(node_at(s.page, s.first), key) < 0;
        cursor->pages[level] = s.page;
        cursor->indices[level] = (uint16_t)s.first;
    }
    return ATDB_OK;
}

atdb_status atdb_tree_seek(atdb_tree *t, atdb_bytes key, atdb_tree_cursor *out, atdb_error *err)
{
    return descend(t, out, 0, key, err);
}

atdb_status atdb_tree_next(atdb_tree *t, atdb_tree_cursor *cursor, atdb_bytes *key,
                           atdb_bytes *value, atdb_error *err)
{
    if (!t->depth)
        return ATDB_MISS;
    const unsigned leaf = t->depth - 1;
    unsigned level = leaf;
    for (; cursor->indices[level] >= node_count(cursor->pages[level]); cursor->indices[--level]++)
        if (!level)
            return ATDB_MISS;
    ATDB_TRY(descend(t, cursor, level + 1, (atdb_bytes){0}, err));
    const node *n = bounded_node(t, cursor->pages[leaf], cursor->indices[leaf]++);
    if (!n)
        return misfit(t, cursor->pages[leaf], err);
    *key = (atdb_bytes){n->key, n->key_bytes};
    return read_value(t, cursor->pages[leaf], n, value, err);
}

atdb_status atdb_tree_check_around(atdb_tree *t, atdb_bytes key, bool with_neighbours,
                                   atdb_error *err)
{
    atdb_tree_cursor way = {0};
    ATDB_TRY(atdb_tree_seek(t, key, &way, err));
    for (unsigned level = 1; with_neighbours && level < ATDB_DEEPEST_TREE && way.pages[level];
         level++) {
        const page *parent = way.pages[level - 1];
        const size_t index = way.indices[level - 1];
        const page *neighbour = NULL;
        if (index > 0)
            ATDB_TRY(inspect(t, child_of(node_at(parent, index - 1)), level, &neighbour, err));
        if (index + 1 < node_count(parent))
            ATDB_TRY(inspect(t, child_of(node_at(parent, index + 1)), level, &neighbour, err));
    }
    return ATDB_OK;
}
