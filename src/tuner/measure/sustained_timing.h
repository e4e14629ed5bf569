/* Corrects screening times for sustained load. Screening runs short bursts at full clock, but a job
 * keeps the GPU near its power limit, where some families of kernels lose more than others. Partway
 * through the search the leaders are timed that way, and every screening time is scaled by its
 * family's loss. */
#ifndef ATDB_TUNER_MEASURE_SUSTAINED_TIMING_H
#define ATDB_TUNER_MEASURE_SUSTAINED_TIMING_H

#include "tuner/rank.h"

/* Call it once the finalists' candidates hold their sustained times. Afterwards every trial's time
 * is its corrected screening time, which later ones can be compared with. */
void atdb_sustained_correct(atdb_trial *trials, size_t count, const atdb_finalists *finalists);

/* Corrects a new screen as those of its family among `trials` were. */
void atdb_sustained_inherit(const atdb_trial *trials, size_t count, atdb_trial *screened);

#endif
