/* Ids, which make a call safe to repeat and let a check be settled. Each is a record of its own
 * beside its bucket's, so that a busy bucket carries no list of them. These work on the records of
 * rule_apply, once the buckets are at the request's time. */
#pragma once

#include "core/transaction.h"

#define USUAL_TTL_US (600 * RL_SECOND)

/* Marks each step whose bucket has seen this very call, or still holds its lease, as repeated. */
enum failure ids_recall(struct transaction *transaction, struct record *const *records);

/* For a check, charge or refund that succeeded: remembers its id, and renews its leases. */
void ids_remember(struct transaction *transaction, struct record *const *records);

void ids_settle(struct transaction *transaction, struct record *const *records);
