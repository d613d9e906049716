/* What moves a cohort and its parts from state to state.
 *
 * Each round applies the requests in order to the guessed
 * values, and commits the results. A wrong guess brings the true value for the next round. Where
 * some parts were applied and others not, the applied ones keep their old values as the base, so
 * the next round leaves them alone, corrects them or undoes them, and always by compare-and-set.
 *
 * A correction fails if another daemon has been there since, and then the tokens stay spent. So the
 * part that is most likely to be shared goes last. */
#pragma once

#include "store/redis/cohort.h"

void round_start(struct cohort *cohort, const struct nodes *nodes, struct round *round);
/* Once a round is answered. Returns how long to wait before acting on the new state. */
int64_t round_end(struct cohort *cohort, struct round *round);
