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

/* Those that pass the command's filter, on any device; none without a shared folder. */
atdb_status atdb_shared_code_open(atdb_cli *cli, atdb_shared_code *out, atdb_error *err);
void atdb_shared_code_close(atdb_shared_code *code);

/* As atdb_target_survey(), followed by the devices that only the folder has. */
atdb_status atdb_shared_code_survey(atdb_cli *cli, const atdb_shared_code *code,
                                    Atdb__DeviceList **out, atdb_error *err);

/* The record is in the arena. */
atdb_status atdb_shared_code_read(const atdb_shared_code *code, const atdb_catalogue_item *item,
                                  atdb_arena *arena, atdb_record *out, atdb_error *err);

bool atdb_shared_code_is_banned(const atdb_shared_code *code, const atdb_record *record);

/* Writes the daemon's export with those of `device` added, or with all if that is NULL. `daemons`
 * is in the same format, which is one of ours, or is NULL. Banned plans are left out. */
atdb_status atdb_shared_code_export(atdb_shared_code *code, const char *device, FILE *daemons,
                                    const atdb_format *format, atdb_writing *writing,
                                    atdb_error *err);

#endif
