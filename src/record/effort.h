/* How the tuner times, and how long it searches. The daemon estimates its queue from the same
 * figures. */
#ifndef ATDB_RECORD_EFFORT_H
#define ATDB_RECORD_EFFORT_H

#include "problem/problem.h"
#include "worker.pb-c.h"

/* Each result names the method that timed it. */
#define ATDB_TIMING_METHOD "graphs-rotated-interleaved-3"

#define ATDB_LEAST_BUDGET_PERCENT 20

/* For a single problem, or for each piece of a range. */
uint64_t atdb_search_budget_ms(atdb_kind record_kind, atdb_kind member_kind,
                               const Atdb__TuneOptions *options);

/* The TuneOptions' percent for a problem that costs so much of all that is tuned with it. What runs
 * long, or is much of its job, gets the whole budget. */
uint32_t atdb_budget_percent(uint64_t cost_ns, double total_ns);

#endif
