#include "tuner/heat.h"

#include "tuner/timing.h"

#include <math.h>
#include <string.h>

static void correct(atdb_trial *trial, double factor)
{
    trial->screen_ns *= factor;
    trial->candidate.time_ns = (uint64_t)llround(trial->screen_ns);
}

void atdb_heat_correct(atdb_trial *trials, size_t count, const atdb_field *field)
{
    double losses[ATDB_MAX_FIELD];
    double sorted[ATDB_MAX_FIELD];
    if (!field->count)
        return;
    for (size_t i = 0; i < field->count; i++)
        losses[i] = (double)field->trials[i]->candidate.time_ns / field->trials[i]->screen_ns;
    memcpy(sorted, losses, field->count * sizeof *losses);
    double usual = atdb_median(sorted, field->count);

    for (atdb_trial *trial = trials; trial < trials + count; trial++) {
        double own = 0;
        double sum = 0;
        size_t kin = 0;
        for (size_t i = 0; i < field->count; i++) {
            if (field->trials[i] == trial)
                own = losses[i] / usual;
            if (atdb_rank_are_kin(field->trials[i], trial)) {
                sum += losses[i] / usual;
                kin++;
            }
        }
        if (kin) {
            trial->family_loss = sum / (double)kin;
            correct(trial, own > 0 ? own : trial->family_loss);
        }
    }
}

void atdb_heat_inherit(const atdb_trial *trials, size_t count, atdb_trial *screened)
{
    for (const atdb_trial *trial = trials; trial < trials + count; trial++) {
        if (trial->family_loss > 0 && atdb_rank_are_kin(trial, screened)) {
            correct(screened, trial->family_loss);
            return;
        }
    }
}
