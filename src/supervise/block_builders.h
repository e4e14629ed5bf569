/* Building a block of plans, with a worker on each core: within one process, cuDNN compiles only
 * one kernel at a time. */
#ifndef ATDB_SUPERVISE_BLOCK_BUILDERS_H
#define ATDB_SUPERVISE_BLOCK_BUILDERS_H

#include "supervise/supervisor.h"

size_t atdb_block_builder_count(void);

/* As atdb_supervisor_tune(), for a task whose key is a block's. It ends the supervisor's own
 * worker, and leaves none running. */
atdb_status atdb_supervisor_build_block(atdb_supervisor *supervisor, atdb_arena *arena,
                                        Atdb__Task *task, atdb_tuned *out, atdb_error *err);

#endif
