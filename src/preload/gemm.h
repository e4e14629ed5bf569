/* Deciding how a job's GEMM runs, and running it. Shared by cuBLASLt's calls and cuBLAS's. */
#ifndef ATDB_PRELOAD_GEMM_H
#define ATDB_PRELOAD_GEMM_H

#include "gpu/gemm.h"
#include "preload/memo.h"

/* What a caller allows: a mask of cublasLtReductionScheme_t, and these. */
#define ATDB_TERMS_SCHEMES 7U
#define ATDB_TERMS_NO_REDUCED_PRECISION 8U
/* A call of classic cuBLAS, which promises the same bits from every run. */
#define ATDB_TERMS_CLASSIC 16U
/* The handle has a workspace of cuBLAS's own, which its default may use and we may not. */
#define ATDB_TERMS_HIDDEN_WORKSPACE 32U
/* The job has asked for determinism. Callers leave this one and the next to atdb_steering_for(). */
#define ATDB_TERMS_DETERMINISTIC 64U
/* Times the atdb_guarantee for which the job keeps the library's kernels. */
#define ATDB_TERMS_GUARANTEE 128U

typedef struct atdb_steering {
    atdb_memo memo;
    bool steered;        /* otherwise the library's default runs, and nothing below is allocated */
    atomic_bool refused; /* at a launch, so the default runs from then on */
    atomic_bool lacked_scratch; /* so the plain kernel runs from then on */
    struct atdb_tuned_gemm {
        atdb_matmul_call descriptors;   /* our own */
        atdb_prepared_gemm best, plain; /* the same, unless the best pads its operands */
        atdb_prepared_gemm next_pick;   /* runs where the library's default must not */
        atdb_wrong_picks *wrong;        /* NULL if there are none */
        atdb_call_outcome asked; /* has its key's slot, even where calls are not counted there */
        bool has_plain, has_next_pick;
    } tuned[];
} atdb_steering;

/* Never NULL. Asks the helper the first time only. */
atdb_steering *atdb_steering_for(cublasLtHandle_t handle, const atdb_gemm *gemm,
                                 uint64_t workspace_bytes, uint32_t terms);

/* Counts the call. False if nothing was launched, and the library's default should run. */
bool atdb_steering_run(atdb_steering *steering, const atdb_matmul_call *call);

#endif
