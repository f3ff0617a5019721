#include "sched/crowd_policy.h"

/* Looks between trials, by the number lost. */
static const unsigned PAUSES[] = {2, 16, 64, 256};
enum { MAX_LOSSES = sizeof PAUSES / sizeof *PAUSES - 1 };

static void end_trial(struct crowd *crowd, double rate, bool chatter)
{
    if (rate <= crowd->rate || !chatter) {
        crowd->limit = crowd->limit_before;
        crowd->losses += crowd->losses < MAX_LOSSES;
        crowd->trying_more = !crowd->trying_more;
        return;
    }
    crowd->rate = rate;
    /* At either end, the next trial could only undo this one. */
    crowd->losses = crowd->limit <= 1;
}

static void begin_trial(struct crowd *crowd, const struct crowd_sample *sample)
{
    int in_use = crowd->limit ? crowd->limit : sample->ps;

    if (!crowd->limit && in_use < 2)
        return;
    crowd->trying_more = crowd->limit && (crowd->trying_more || in_use == 1);
    crowd->on_trial = true;
    crowd->limit_before = crowd->limit;
    if (crowd->trying_more)
        crowd->limit = 2 * in_use < sample->most ? 2 * in_use : 0;
    else
        crowd->limit = in_use / 2;
}

void crowd_update(struct crowd *crowd, const struct crowd_sample *sample)
{
    double rate = (double)sample->calls / (double)sample->elapsed;
    bool on_trial = crowd->on_trial;
    bool tried_fewer = on_trial && !crowd->trying_more; /* which may itself be why the chatter ended */

    crowd->on_trial = false;
    crowd->looks = on_trial || !sample->chatter ? 0 : crowd->looks + 1;
    if (on_trial)
        end_trial(crowd, rate, sample->chatter);
    if (!sample->chatter) {
        /* A limit that other work cut short has delayed that work, so the next needs a longer spell of
         * chatter. */
        if (crowd->limit && !tried_fewer)
            *crowd = (struct crowd){.losses = 1};
    } else if (!on_trial) {
        crowd->rate = crowd->looks == 1 ? rate : (crowd->rate + rate) / 2;
        if (crowd->looks >= PAUSES[crowd->losses])
            begin_trial(crowd, sample);
    }
}
