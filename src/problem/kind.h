/* What a kind of problem provides. Each has a folder here whose kind.c fills in this table, and a
 * backend in src/tuner. */
#ifndef ATDB_PROBLEM_KIND_H
#define ATDB_PROBLEM_KIND_H

#include "problem/fields.h"
#include "problem/types.h"

/* The kinds of record, numbered as the fields of the Problem message. record/kinds.h says how each
 * is stored and served. */
typedef enum atdb_kind {
    ATDB_KIND_GEMM = 1,
    ATDB_KIND_CONV = 2,
    /* These are never the kind of an atdb_problem. */
    ATDB_KIND_PLAN = 3,
    ATDB_KIND_FOREIGN = 4,
    ATDB_KIND_BAN = 5,
    ATDB_KIND_ALIAS = 6,
    ATDB_KIND_RANGE = 7, /* its atdb_problem has the kind of its members, and spans */
    ATDB_KIND_ATTENTION = 8,
    ATDB_KIND_ARTIFACT = 9,
    ATDB_KIND_CHUNK = 10,
    ATDB_KINDS
} atdb_kind;

/* The sizes that one dimension of a range takes, from the problem's own up. Zeroes if it is fixed.
 */
typedef struct atdb_span {
    int32_t last, step;
} atdb_span;

/* How many of a problem's sizes can vary. They are its axes; in a mask, bit n is axis n. */
#define ATDB_AXES 4

/* A normalised problem has every default written out, no padding and zeroes in all unused bytes,
 * so two are the same problem exactly when memcmp() says so. */
typedef struct atdb_problem {
    uint64_t kind; /* atdb_kind; this wide to leave no padding */
    union {
        atdb_gemm gemm;
        atdb_conv conv;
    };
    atdb_span spans[ATDB_AXES]; /* any makes it a range; see problem/range.h */
} atdb_problem;

/* The union's member, whichever it is, for the functions of problem/fields.h. */
static inline void *atdb_problem_body(const atdb_problem *problem)
{
    return (void *)&problem->gemm;
}

/* What one run takes. */
typedef struct atdb_work {
    double flops, bytes;
    double efficiency; /* the share of a GEMM's rate of arithmetic that this kind reaches */
    atdb_dtype dtype;
    atdb_compute compute;
} atdb_work;

typedef struct atdb_sizes {
    int64_t of[ATDB_AXES]; /* 0 for an axis that the problem lacks */
} atdb_sizes;

/* How problems of a kind form ranges. The functions take a normalised problem. */
typedef struct atdb_range_traits {
    const char *axis_names[ATDB_AXES];
    double margin;       /* a range reaches this many times past the sizes that were seen */
    double piece_ratio;  /* between the largest and the smallest volume of a piece, roughly */
    uint32_t width_axes; /* those on which a size may also be the width of a layer */

    atdb_sizes (*sizes)(const atdb_problem *problem);
    /* Keeps packed what was packed. It checks nothing. */
    void (*resize)(atdb_problem *problem, const atdb_sizes *sizes);
    /* What each axis multiplies the length of the sum by; 0 for one that plays no part in it. */
    atdb_sizes (*sum_factors)(const atdb_problem *problem);
    /* Optional. The axes that are the length of an operand's columns, and so decide its alignment.
     */
    uint32_t (*contiguous_axes)(const atdb_problem *problem);
    /* Optional, for a kind with `width_axes`. Those that frameworks give to a job's data, such as
     * its tokens. A program may do otherwise, so this only guides guesses. */
    uint32_t (*data_axes)(const atdb_problem *problem);
    /* Optional. The library runs only sizes that are multiples of this power of two. */
    int64_t (*least_step)(const atdb_problem *problem);
} atdb_range_traits;

typedef struct atdb_problem_kind {
    const char *noun; /* in messages */
    const atdb_fields *fields;
    size_t struct_bytes;
    bool uses_cudnn;    /* every kind uses cuBLASLt */
    uint32_t recipes;   /* those that can run it: bit n is the atdb_recipe_kind n */
    uint32_t search_ms; /* the tuner's usual budget */
    atdb_range_traits ranges;

    atdb_status (*normalise)(atdb_problem *problem, atdb_error *err);
    /* These take a normalised problem. The first appends to `text`. */
    void (*describe)(const atdb_problem *problem, char *text, size_t size);
    atdb_work (*work)(const atdb_problem *problem);
} atdb_problem_kind;

extern const atdb_problem_kind atdb_gemm_kind, atdb_conv_kind;

#endif
