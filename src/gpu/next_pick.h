/* What runs a GEMM in place of the library's first pick, where that is wrong or banned and no tuned
 * kernel will do: the first other suggestion that needs no workspace, and so leaves the sum whole.
 * The tuner has verified the same list as far as a right one. No timing plays a part, so a
 * deterministic job gets the same kernel on every run. */
#ifndef ATDB_GPU_NEXT_PICK_H
#define ATDB_GPU_NEXT_PICK_H

#include "gpu/gemm.h"
#include "problem/defaults.h"

/* False if the library's own pick may run this call, or if there is no other. `descriptors` pose
 * the GEMM, and `schemes` are the reductions that the job allows. */
bool atdb_next_pick(const atdb_matmul_call *descriptors, const atdb_gemm *gemm,
                    const atdb_default_call *call, uint32_t schemes, const atdb_avoided *avoided,
                    atdb_prepared_gemm *out);

#endif
