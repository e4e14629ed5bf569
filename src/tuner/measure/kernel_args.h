/* The arguments of the kernels in kernels.cu. NVRTC compiles this text in front of that file, so it
 * includes nothing. */
#ifndef ATDB_TUNER_MEASURE_KERNEL_ARGS_H
#define ATDB_TUNER_MEASURE_KERNEL_ARGS_H

typedef long long atdb_index;
typedef unsigned long long atdb_counter64;

/* A batch of column-major matrices; a packed tensor is one column. */
typedef struct atdb_region {
    atdb_index rows, columns, batch, ld, stride;
} atdb_region;

/* The position of element `i` along one axis of the reduction is (i % wrap) / period % extent. */
typedef struct atdb_sum_axis {
    atdb_index period, extent, wrap;
    int continues; /* the position counts on from one wrap to the next */
} atdb_sum_axis;

/* Ones, but for every so many, which takes away all those before it. So the first n add up to
 * n % ATDB_SAWTOOTH, and any run of them to a whole number that bf16 holds exactly. */
enum { ATDB_SAWTOOTH = 251 };

typedef enum atdb_fill_form {
    ATDB_FILL_RANDOM,
    ATDB_FILL_CONSTANT,
    ATDB_FILL_SAWTOOTH,
    ATDB_FILL_SCALES /* uniform from 1/4 to 3/4: far from 1, and from each other */
} atdb_fill_form;

typedef struct fill_args {
    void *data;
    atdb_region region;
    const unsigned *random;
    atdb_index random_mask, random_offset;
    double scale;
    /* 0: uniform in [-1, 1). Otherwise whole numbers a little below this, which change sign along
     * the axis. */
    int level;
    double edge_gain; /* at the first and last position of the axis */
    atdb_sum_axis axis;
    int form; /* level and edge_gain are for random values */
} fill_args;

typedef struct atdb_scan {
    atdb_counter64 written;    /* elements that are not poison, which is all bits set */
    atdb_counter64 not_finite; /* among those */
    atdb_counter64 as_expected;
    atdb_counter64 digest;
    union {
        double largest;              /* finite magnitude */
        atdb_counter64 largest_bits; /* which are in the same order */
    };
} atdb_scan;

typedef struct scan_args {
    const void *data;
    atdb_region region;
    atdb_scan *out; /* added to */
    double expected;
} scan_args;

enum { ATDB_RANK = 5 };
typedef enum atdb_sum_kind {
    ATDB_SUM_GEMM,
    ATDB_SUM_FWD,
    ATDB_SUM_DGRAD,
    ATDB_SUM_WGRAD
} atdb_sum_kind;

/* As in atdb_scale_grid. */
typedef struct atdb_scale_places {
    atdb_index rows, terms, row_stride, term_stride;
} atdb_scale_places;

/* Which terms make each output element. A GEMM's output has the axes (batch, row, column), and
 * its inputs (batch, row or column, k). A convolution's tensors have (outer, channel, d, h, w). */
typedef struct atdb_geometry {
    int kind;
    atdb_index terms; /* per element */
    atdb_index sizes[ATDB_RANK], strides[ATDB_RANK];
    atdb_index first_sizes[ATDB_RANK], first_strides[ATDB_RANK];
    atdb_index second_sizes[ATDB_RANK], second_strides[ATDB_RANK];
    atdb_index addend_strides[ATDB_RANK];
    atdb_scale_places first_scales, second_scales;
    atdb_index groups, pad[3], step[3], dilation[3];
} atdb_geometry;

/* Part of one element's sum. high + low carries about 100 bits. */
typedef struct atdb_partial {
    double high, low, magnitudes, squares;
} atdb_partial;

typedef struct atdb_sampling {
    atdb_index samples, parts; /* each sample's sum is split into this many parts */
    int whole;                 /* the samples are every element, in order */
} atdb_sampling;

typedef enum atdb_second_form {
    ATDB_SECOND_AS_FIRST,
    ATDB_SECOND_E4M3,
    ATDB_SECOND_E5M2,
    ATDB_SECOND_ONES
} atdb_second_form;

typedef struct reference_args {
    const void *first, *second;
    atdb_geometry geometry;
    atdb_sampling sampling;
    atdb_partial *partials;
    int second_form;
    const float *first_scales, *second_scales; /* both or neither */
} reference_args;

/* What one sampled element came out as, and what went into it. */
typedef struct atdb_sample {
    double got, addend, bias;
    atdb_index offset;
} atdb_sample;

typedef struct gather_args {
    const void *output, *addend, *bias; /* any may be null */
    atdb_geometry geometry;
    atdb_sampling sampling;
    atdb_sample *samples;
    int bias_is_fp16; /* beside an FP8 output, where it is otherwise BF16 */
} gather_args;

typedef struct spin_args {
    atdb_index cycles;
} spin_args;

typedef struct churn_args {
    void *data;
    atdb_index bytes, cycles;
} churn_args;

#endif
