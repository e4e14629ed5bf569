/* Choosing the backend of PyTorch's scaled_dot_product_attention.
 *
 * cuDNN's is the faster kernel on long sequences, but it builds a plan for each new shape, which
 * takes tens of milliseconds. PyTorch's own kernels need none. PyTorch asks whether cuDNN can take
 * each call, and we stand in front of that question. The answer is no where an earlier run has
 * shown that the plans cost more than the kernel saves. It depends only on the shape and on that
 * record, so a process never changes its mind, which activation checkpointing relies on. */
#ifndef ATDB_PRELOAD_ATTENTION_H
#define ATDB_PRELOAD_ATTENTION_H

#include <stdbool.h>
#include <stdint.h>

/* The call that a plan was compiled for. */
typedef struct atdb_attention_plan {
    const struct atdb_attention_family *family; /* NULL if it is not known to be attention's */
    /* What the call would lose without cuDNN. Infinite if it stays there, or if the job has had too
     * few shapes to tell. */
    double loss_ns;
} atdb_attention_plan;

/* cuDNN has compiled a plan that is no convolution's. It counts towards the latest attention. */
atdb_attention_plan atdb_attention_note_plan(uint64_t took_ns);

/* Whether later runs will take the call off cuDNN, by what this run has seen so far. Saving its
 * plan would then only cost the job a millisecond, and the store 100 kB. */
bool atdb_attention_plan_will_go_unused(atdb_attention_plan plan);

#endif
