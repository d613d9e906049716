/* The rule: what each operation does to records of any kind, as a pure function. */
#pragma once

#include "core/transaction.h"

/* `records` has one for each of the transaction's keys, and the same one for equal keys. Afterwards
 * each one's fate says what to store. On failure nothing is to be stored. `count` is that of its
 * steps: where the caller knows it to be 1, all the loops fall away. */
enum failure rule_apply(struct transaction *transaction, struct record *const *records,
                        size_t count);
