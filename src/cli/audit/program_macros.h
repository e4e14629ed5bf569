/* The macros that tell a program's template which problem to run, and how. */
#ifndef ATDB_CLI_AUDIT_PROGRAM_MACROS_H
#define ATDB_CLI_AUDIT_PROGRAM_MACROS_H

#include <stdio.h>

#include "problem/candidate.h"
#include "record/record.h"

void atdb_program_define_gemm(FILE *to, const atdb_gemm *gemm, const Atdb__DefaultCall *call);
void atdb_program_define_conv(FILE *to, const atdb_conv *conv, const atdb_engine_config *pick);

#endif
