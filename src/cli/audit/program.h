/* A C program that shows a wrong default, and needs only NVIDIA's libraries. */
#ifndef ATDB_CLI_AUDIT_PROGRAM_H
#define ATDB_CLI_AUDIT_PROGRAM_H

#include <stdio.h>

#include "record/record.h"

/* Whether there can be one for the record's problem: one of floating-point numbers, with no
 * epilogue but a GEMM's bias. */
bool atdb_program_can_show(const Atdb__Record *record);

/* Fails unless `path` is absent, empty or an earlier program of ours. */
atdb_status atdb_program_check_path(const char *path, atdb_error *err);

atdb_status atdb_program_write(const Atdb__Record *record, const char *path, atdb_error *err);

#endif
