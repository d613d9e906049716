/* Works out what a round of a cohort is to commit, by applying the rule to its guesses. */
#pragma once

#include "store/redis/cohort.h"

/* Gives each part its items, and each entry its outcome. An entry that can have none is retired
 * with its fault, or deferred. Returns false if memory has run out, and nothing may then be sent.
 */
bool draft_round(struct cohort *cohort, struct round *round);
