/* Which limit a bucket is under. A resize wins, then an override, the request's own terms, its
 * plan, and the policy. */
#pragma once

#include "core/transaction.h"

/* Remembers the choice, which may be NULL for none, as the one last used. */
void in_force_choose(struct record *record, const struct choice *choice);

/* Moves the record to the limit that is in force, and notes its source and plan in the outcome. */
void in_force_apply(struct record *record, struct step *step);
void in_force_move(struct record *record, const struct limit *limit);

/* Gives the record the step's resize, which in_force_apply then puts in force. */
enum failure in_force_resize(struct record *record, struct step *step, int64_t lasts_us);
