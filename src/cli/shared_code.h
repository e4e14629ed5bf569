/* The shared folder's plans and artifacts, which a command shows beside the daemon's records. They
 * can be far too large to give the daemon first, as the folder's results are. */
#ifndef ATDB_CLI_SHARED_CODE_H
#define ATDB_CLI_SHARED_CODE_H

#include "cli/cli.h"
#include "formats/maps/format.h"
#include "run/frozen.h"
#include "run/shared/catalogue.h"

/* Zeroed, it has none. It may not be moved once open, and is to be closed whatever happens. */
typedef struct atdb_shared_code {
    atdb_shared_options options;
    atdb_packs packs;
    atdb_catalogue catalogue;
    atdb_frozen rules; /* the daemon's bans and aliases */
} atdb_shared_code;

/* Those that pass the filter; none without a shared folder. Closing tells of the files that were
 * passed over. */
atdb_status atdb_shared_code_open(atdb_cli *cli, const atdb_filter *filter, atdb_shared_code *out,
                                  atdb_error *err);
void atdb_shared_code_close(const atdb_cli *cli, atdb_shared_code *code);

/* As atdb_target_survey(), followed by the devices that only the folder has. */
atdb_status atdb_shared_code_survey(atdb_cli *cli, const atdb_shared_code *code,
                                    Atdb__DeviceList **out, atdb_error *err);

/* The record is in the arena. */
atdb_status atdb_shared_code_read(atdb_shared_code *code, const atdb_catalogue_item *item,
                                  atdb_arena *arena, atdb_record *out, atdb_error *err);

bool atdb_shared_code_is_banned(const atdb_shared_code *code, const atdb_record *record);

/* shared_export.c: replaces `*spool`, which is the daemon's export in one of our formats or else
 * NULL, by one that also has those of `device`, or all if that is NULL. Banned plans are left out.
 */
atdb_status atdb_shared_code_add_to_export(atdb_shared_code *code, const char *device,
                                           const atdb_format *format, FILE **spool,
                                           uint64_t *records, atdb_error *err);

/* Gives the private daemon the folder's plans of that hash, so that it can explain or ban them. */
atdb_status atdb_shared_code_lend_plan(atdb_cli *cli, const char *hash, atdb_error *err);

#endif
