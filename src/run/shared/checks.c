#include "run/shared/checks.h"

#include <stdlib.h>

#include "base/spool.h"
#include "record/hash_set.h"
#include "record/wrong_defaults.h"

#define SUFFIX ".checked"

enum { MOST_MARKS = 131072 }; /* in one file */

/* A convolution has no calls, and so one mark. */
static size_t marks_of(const Atdb__MissedProblem *miss, atdb_hash out[ATDB_MAX_REPORTED_CALLS])
{
    atdb_default_calls calls = {0};
    atdb_default_calls_decode(miss->calls, miss->n_calls, ATDB_MAX_REPORTED_CALLS, &calls);
    const size_t count = calls.count ? calls.count : 1;
    for (size_t i = 0; i < count; i++) {
        const struct {
            atdb_hash device, key;
            atdb_default_call call;
        } checked = {atdb_hash_of(atdb_bytes_of(miss->device)),
                     atdb_hash_of(atdb_bytes_of(miss->hash)), calls.items[i]};
        out[i] = atdb_hash_of((atdb_bytes){(const uint8_t *)&checked, sizeof checked});
    }
    return count;
}

typedef struct marks {
    atdb_hash_set set;
    FILE *copy; /* if it is not NULL, takes each that is new until it is full */
} marks;

static atdb_status add_mark(marks *m, const atdb_hash *mark, atdb_error *err)
{
    if (atdb_hash_set_has(&m->set, mark))
        return ATDB_OK;
    if (m->copy && m->set.count < MOST_MARKS)
        ATDB_TRY(atdb_spool_append(m->copy, mark, sizeof *mark, err));
    return atdb_hash_set_add(&m->set, mark, err);
}

/* Reads the files that are trusted, and passes over any that has gone. */
static atdb_status add_files(marks *m, const atdb_shared_options *shared,
                             const atdb_shared_files *files, atdb_error *err)
{
    atdb_status status = ATDB_OK;
    for (size_t i = 0; status == ATDB_OK && i < files->count; i++) {
        FILE *file = NULL;
        atdb_hash mark;
        if (atdb_shared_open(shared, &files->items[i].name, &file, NULL) != ATDB_OK)
            continue;
        for (size_t n = 0;
             status == ATDB_OK && n < MOST_MARKS && fread(&mark, sizeof mark, 1, file); n++)
            status = add_mark(m, &mark, err);
        fclose(file);
    }
    return status;
}

static bool has_passed(const marks *m, const Atdb__MissedProblem *miss)
{
    atdb_hash wanted[ATDB_MAX_REPORTED_CALLS];
    for (size_t i = marks_of(miss, wanted); i--;)
        if (!atdb_hash_set_has(&m->set, &wanted[i]))
            return false;
    return true;
}

static atdb_status read_folder(const atdb_shared_options *shared, atdb_shared_files *files,
                               marks *out, atdb_error *err)
{
    ATDB_TRY(atdb_shared_list(shared, SUFFIX, files, err));
    return add_files(out, shared, files, err);
}

atdb_status atdb_shared_checks_recall(const atdb_shared_options *shared,
                                      const Atdb__MissList *misses, atdb_error *err)
{
    atdb_shared_files files;
    marks known = {0};
    const atdb_status status = read_folder(shared, &files, &known, err);
    for (size_t i = 0; i < misses->n_misses; i++)
        misses->misses[i]->checked |= has_passed(&known, misses->misses[i]);
    atdb_hash_set_free(&known.set);
    free(files.items);
    return status;
}

static atdb_status write_marks(const atdb_shared_options *shared, const Atdb__MissList *misses,
                               const atdb_shared_files *earlier, FILE *draft, atdb_error *err)
{
    marks all = {.copy = draft};
    atdb_status status = ATDB_OK;
    for (size_t i = 0; i < misses->n_misses; i++) {
        atdb_hash its[ATDB_MAX_REPORTED_CALLS];
        const size_t count = misses->misses[i]->checked ? marks_of(misses->misses[i], its) : 0;
        for (size_t j = 0; status == ATDB_OK && j < count; j++)
            status = add_mark(&all, &its[j], err);
    }
    if (status == ATDB_OK)
        status = add_files(&all, shared, earlier, err);
    atdb_hash_set_free(&all.set);
    return status;
}

/* Two writers may both copy an earlier file. The next then merges theirs. */
static atdb_status replace_own(const atdb_shared_options *shared, const Atdb__MissList *misses,
                               atdb_shared_files *files, atdb_error *err)
{
    atdb_draft draft;
    atdb_shared_keep_own(shared, files);
    ATDB_TRY(atdb_draft_begin(shared, NULL, &draft, err));
    ATDB_TRY(atdb_draft_end(shared, &draft, SUFFIX,
                            write_marks(shared, misses, files, draft.file, err), err));
    for (size_t i = 0; i < files->count; i++)
        (void)atdb_shared_remove(shared, &files->items[i].name);
    return ATDB_OK;
}

atdb_status atdb_shared_checks_add(const atdb_shared_options *shared, const Atdb__MissList *misses,
                                   atdb_error *err)
{
    atdb_shared_files files;
    marks known = {0};
    atdb_status status = read_folder(shared, &files, &known, err);
    bool has_news = false;
    for (size_t i = 0; !has_news && i < misses->n_misses; i++)
        has_news = misses->misses[i]->checked && !has_passed(&known, misses->misses[i]);
    if (status == ATDB_OK && has_news)
        status = replace_own(shared, misses, &files, err);
    atdb_hash_set_free(&known.set);
    free(files.items);
    return status;
}
