/* What a run lost or went without, and the step that would mend it. */
#ifndef ATDB_RUN_WARNINGS_H
#define ATDB_RUN_WARNINGS_H

#include "run/tally.h"

#include <jansson.h>

/* An array of sentences. */
json_t *atdb_run_warnings(atdb_run *run, const atdb_run_tally *tally,
                          const atdb_deliveries *deliveries);

#endif
