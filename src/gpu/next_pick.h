/* What runs a GEMM in place of the library's first pick, where that is wrong or banned and no tuned
 * kernel will do: the first other suggestion that needs no workspace, and so leaves the sum whole.
 * The tuner has verified the same list as far as a right one. No timing plays a part, so a
 * deterministic job gets the same kernel on every run. */
#ifndef ATDB_GPU_NEXT_PICK_H
#define ATDB_GPU_NEXT_PICK_H

#include "gpu/gemm.h"
#include "problem/defaults.h"

/* ATDB_MISS if the library's own pick may run this call, and ATDB_ERR_UNSUPPORTED if it must not
 * but there is no other. `descriptors` pose the GEMM, and `schemes` are the reductions that the job
 * allows. */
atdb_status atdb_next_pick(const atdb_matmul_call *descriptors, const atdb_gemm *gemm,
                           const atdb_default_call *call, uint32_t schemes,
                           const atdb_avoided *avoided, atdb_prepared_gemm *out);

/* The same, but it runs `launch`, with the first of those suggestions that the library does not
 * refuse. It asks the heuristic each time, so it is for when a prepared kernel has been refused. */
atdb_status atdb_next_pick_launch(const atdb_matmul_call *launch, const atdb_gemm *gemm,
                                  const atdb_default_call *call, uint32_t schemes,
                                  const atdb_avoided *avoided);

#endif
