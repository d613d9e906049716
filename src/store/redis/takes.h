/* A cohort's part as takes from hot values: when that is worth it, what is sent, and what comes
 * back. hot.h says how takes work. */
#pragma once

#include "store/redis/cohort.h"

/* The open part that other daemons want most, if all requests only take from it or read it. */
struct part *takes_choose_part(const struct cohort *cohort, const struct round *round);

/* Once each guess of the hot part has for its next value the record that the demands expect. */
void takes_write(struct cohort *cohort, const struct round *round);
/* Tells the entries how their demands fared, and sets the bases to what the script found. */
void takes_read(struct cohort *cohort, const struct round *round);
