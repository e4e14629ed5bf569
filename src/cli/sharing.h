/* The shared folder, for commands other than `atdb run`. They work on the private daemon, which
 * gets the folder's results first, and gives it its own afterwards. */
#ifndef ATDB_CLI_SHARING_H
#define ATDB_CLI_SHARING_H

#include "cli/cli.h"
#include "run/shared/packs.h"

/* Reads --trust. A failure is one of usage. */
atdb_status atdb_cli_check_sharing(atdb_cli *cli, atdb_error *err);

atdb_shared_options atdb_cli_shared_options(const atdb_cli *cli);

/* Gives `status`, having said in a failure that it is the folder's. */
atdb_status atdb_cli_blame_folder(atdb_status status, atdb_error *err);

/* Tells of each sort once, on standard error. */
void atdb_cli_say_passed_over(const atdb_cli *cli, atdb_passed_over passed_over);

/* These do nothing without a shared folder, or with another daemon than the private one. */
atdb_status atdb_cli_pull_shared(atdb_cli *cli, atdb_error *err);
atdb_status atdb_cli_pull_shared_reports(atdb_cli *cli, atdb_error *err);
atdb_status atdb_cli_push_shared(atdb_cli *cli, atdb_error *err);
/* For a wrong default that has just been stored: other jobs need it now, and the command may be
 * killed before its end. A failure is left for the push at that end to report. */
void atdb_cli_share_finding(atdb_cli *cli);
/* Marks those whose checks the folder remembers. If it cannot be read, they are checked again. */
void atdb_cli_recall_shared_checks(const atdb_cli *cli, const Atdb__MissList *misses);
/* The plans and artifacts of a file in one of our formats, which the daemon has just imported. */
atdb_status atdb_cli_import_shared(atdb_cli *cli, FILE *file, atdb_error *err);

/* Deletes its plans and artifacts, beside any daemon. It does nothing without a shared folder. */
atdb_status atdb_cli_delete_shared(atdb_cli *cli, atdb_pack_deletion *deletion, atdb_error *err);

#endif
