/* Maps into and out of the store. One thread at a time may use these, which is also why an export
 * never holds half of an import.
 *
 * An import is all or nothing without being one transaction: the whole file is validated, sorted
 * and saved as a journal, and then merged in batches. Merging a record twice changes nothing, so
 * after a crash the journal is simply merged again. */
#ifndef ATDB_SERVER_TRANSFER_TRANSFER_H
#define ATDB_SERVER_TRANSFER_TRANSFER_H

#include "base/paths.h"
#include "base/spool.h"
#include "formats/maps/format.h"
#include "record/artifact.h"
#include "record/filter.h"
#include "store/store.h"

typedef struct atdb_import_terms {
    const atdb_format *format;  /* NULL: as the content shows */
    const char *device, *scope; /* see atdb_reading */
    bool dry_run, trust_plans;
    atdb_writer importer; /* who becomes the writer of the file's artifacts */
    bool keeps_writers;   /* of those that have one */
    bool restore;         /* the file's records outrank the store's deletions of them, and
                             its deletions are kept where they delete nothing */
    bool deletions;       /* the file's deletions apply to live records too */
} atdb_import_terms;

/* Closes `upload` once it has been read. The summary's strings are static. */
atdb_status atdb_import(atdb_store *store, const atdb_path *spool, FILE **upload,
                        const atdb_import_terms *terms, Atdb__ImportSummary *summary,
                        atdb_omissions *omitted, atdb_error *err);

/* Finishes an import that was interrupted, if there is one. */
atdb_status atdb_import_resume(atdb_store *store, const atdb_path *spool, atdb_error *err);

typedef struct atdb_export_terms {
    const atdb_format *format;
    atdb_filter filter;
    char *const
        *linked; /* other frameworks' names for the filter's device, which pass as it does */
    size_t linked_count;
    bool withholds_artifacts;
} atdb_export_terms;

/* Writes one snapshot; the caller sets the writing's file and choices. Damaged records are left out
 * and logged, so that the rest can be saved. ATDB_MISS if a filter or another framework's format
 * leaves nothing. */
atdb_status atdb_export(atdb_store *store, const atdb_export_terms *terms, atdb_writing *writing,
                        atdb_error *err);

#endif
