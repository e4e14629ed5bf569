/* Whether the job has asked for determinism or batch invariance. A request holds for the rest of
 * the process, since frameworks switch their flags off for a moment around single operations. */
#ifndef ATDB_PRELOAD_GUARANTEES_H
#define ATDB_PRELOAD_GUARANTEES_H

#include "ipc/protocol.h"

/* Reads the environment and looks for PyTorch. It takes microseconds, so it is called only for a
 * new problem or caller. */
void atdb_guarantees_refresh(void);

/* For a caller that has asked in a call's own arguments. */
void atdb_guarantees_note(atdb_guarantee asked);

/* These three are cheap enough for every call. The first gives PyTorch's flags as they stand. */
bool atdb_torch_is_deterministic_now(void);
bool atdb_job_is_deterministic(void);

/* The guarantee, if any, that only the library's own kernels can keep. A frozen map's keep
 * determinism too. */
atdb_guarantee atdb_guarantee_needing_stock(void);

#endif
