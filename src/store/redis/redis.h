/* The store that several daemons share: buckets in Redis or Valkey, changed by compare-and-set.
 *
 * It has one thread. A request goes down this list, and its answer comes back up.
 *   queue   holds it to its deadline, and joins it to the others that wait on the same buckets
 *   cohort   applies the rule to a guess at those buckets, again until Redis confirms the guess
 *   commit    sends the compare-and-set script, and follows redirects
 *   nodes   knows which server has which slot, from the servers or from `sentinels`
 *   link    is one connection, on which `checkup` logs in and watches the server */
#pragma once

#include "store/redis/options.h"
#include "store/store.h"

/* The memory bound is that of its guesses. It connects in the background. */
struct store *redis_store_create(const struct redis_options *redis_options,
                                 const struct store_options *options, struct error *error);
