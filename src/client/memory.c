/* A chained hash table that grows with use, and a queue each of hits and misses, oldest first. */
#include "client/memory.h"

#include "client/lock.h"
#include "problem/clock.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_BUCKETS = 64, WORDS = sizeof(atdb_question) / sizeof(uint64_t) };

typedef struct entry {
    struct entry *next; /* in its bucket */
    uint64_t code;
    atdb_question question;
    atdb_found found;
    uint64_t expires_ms; /* of a miss */
    TAILQ_ENTRY(entry) age;
} entry;

typedef struct queue {
    TAILQ_HEAD(, entry) entries;
    size_t count;
} queue;

struct atdb_memory {
    atdb_lock lock;
    entry **buckets;
    size_t bucket_count; /* a power of two */
    queue hits, misses;
    uint32_t capacity, miss_ttl_ms;
};

/* Words are multiplied in pairs, and the pairs summed, so that the multiplications overlap. */
static uint64_t code_of(const atdb_question *question)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t sum = 0;
#pragma GCC unroll 32
    for (size_t i = 0; i < WORDS; i += 2) {
        uint64_t pair[2] = {0};
        memcpy(pair, (const char *)question + i * sizeof sum,
               i + 1 < WORDS ? sizeof pair : sizeof sum);
        unsigned __int128 product =
            (unsigned __int128)(pair[0] + odd * (i + 1)) * (pair[1] + odd * (i + 2));
        sum += (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return sum ^ sum >> 32;
}

/* The link that points at the question's entry, or else the NULL that ends its bucket. */
static entry **link_to(const atdb_memory *memory, const atdb_question *question, uint64_t code)
{
    entry **link = &memory->buckets[code & (memory->bucket_count - 1)];
    while (*link &&
           ((*link)->code != code || memcmp((const void *)&(*link)->question,
                                            (const void *)question, sizeof *question) != 0))
        link = &(*link)->next;
    return link;
}

static queue *queue_of(atdb_memory *memory, const entry *item)
{
    return item->found.miss == ATDB_HIT ? &memory->hits : &memory->misses;
}

static void drop(atdb_memory *memory, entry *item)
{
    queue *owner = queue_of(memory, item);
    *link_to(memory, &item->question, item->code) = item->next;
    TAILQ_REMOVE(&owner->entries, item, age);
    owner->count--;
    free(item);
}

static void put_in_bucket(atdb_memory *memory, entry *item)
{
    entry **bucket = &memory->buckets[item->code & (memory->bucket_count - 1)];
    item->next = *bucket;
    *bucket = item;
}

/* Without memory for more buckets, the chains just get longer. */
static void grow(atdb_memory *memory)
{
    entry **buckets = calloc(2 * memory->bucket_count, sizeof(entry *));
    if (!buckets)
        return;
    free(memory->buckets);
    memory->buckets = buckets;
    memory->bucket_count *= 2;
    queue *queues[] = {&memory->hits, &memory->misses};
    for (size_t i = 0; i < ATDB_COUNT(queues); i++)
        for (entry *item = TAILQ_FIRST(&queues[i]->entries); item; item = TAILQ_NEXT(item, age))
            put_in_bucket(memory, item);
}

/* Misses may claim an eighth of the room, or a client full of hits would ask for each every time.
 */
static void make_room(atdb_memory *memory)
{
    size_t count = memory->hits.count + memory->misses.count;
    if (count >= memory->capacity) {
        queue *victims =
            memory->misses.count > memory->capacity / 8 ? &memory->misses : &memory->hits;
        drop(memory, TAILQ_FIRST(&victims->entries));
    } else if (count >= memory->bucket_count) {
        grow(memory);
    }
}

atdb_memory *atdb_memory_new(uint32_t capacity, uint32_t miss_ttl_ms)
{
    atdb_memory *memory = calloc(1, sizeof *memory);
    entry **buckets = calloc(FIRST_BUCKETS, sizeof(entry *));
    if (!memory || !buckets) {
        free(memory);
        free(buckets);
        return NULL;
    }
    memory->buckets = buckets;
    memory->bucket_count = FIRST_BUCKETS;
    memory->capacity = capacity;
    memory->miss_ttl_ms = miss_ttl_ms;
    TAILQ_INIT(&memory->hits.entries);
    TAILQ_INIT(&memory->misses.entries);
    atdb_lock_init(&memory->lock);
    return memory;
}

void atdb_memory_free(atdb_memory *memory)
{
    if (!memory)
        return;
    atdb_memory_clear(memory);
    atdb_lock_destroy(&memory->lock);
    free(memory->buckets);
    free(memory);
}

bool atdb_memory_recall(atdb_memory *memory, const atdb_question *question, atdb_found *out)
{
    uint64_t code = code_of(question);
    atdb_lock_take(&memory->lock);
    const entry *item = *link_to(memory, question, code);
    bool known = item && (item->found.miss == ATDB_HIT || atdb_monotonic_ms() < item->expires_ms);
    if (known) {
        /* In two parts, each short enough for plain moves instead of a string instruction. */
        memcpy(out, &item->found, offsetof(atdb_found, recipe));
        memcpy(out->recipe, item->found.recipe, sizeof out->recipe);
    }
    atdb_lock_release(&memory->lock);
    return known;
}

static void add(atdb_memory *memory, const entry *model)
{
    entry *item = malloc(sizeof *item);
    if (!item)
        return;
    memcpy(item, model, sizeof *item);
    make_room(memory);
    put_in_bucket(memory, item);
    queue *owner = queue_of(memory, item);
    TAILQ_INSERT_TAIL(&owner->entries, item, age);
    owner->count++;
}

void atdb_memory_keep(atdb_memory *memory, const atdb_question *question, atdb_found *found)
{
    entry model = {.code = code_of(question),
                   .found = *found,
                   .expires_ms = atdb_monotonic_ms() + memory->miss_ttl_ms};
    memcpy(&model.question, question, sizeof *question);
    atdb_lock_take(&memory->lock);
    entry *held = *link_to(memory, question, model.code);
    if (held && held->found.miss == ATDB_HIT) {
        *found = held->found;
    } else {
        if (held)
            drop(memory, held);
        add(memory, &model);
    }
    atdb_lock_release(&memory->lock);
}

void atdb_memory_clear(atdb_memory *memory)
{
    atdb_lock_take(&memory->lock);
    for (size_t i = 0; i < memory->bucket_count; i++) {
        for (entry *item; (item = memory->buckets[i]);) {
            memory->buckets[i] = item->next;
            free(item);
        }
    }
    TAILQ_INIT(&memory->hits.entries);
    TAILQ_INIT(&memory->misses.entries);
    memory->hits.count = memory->misses.count = 0;
    atdb_lock_release(&memory->lock);
}
