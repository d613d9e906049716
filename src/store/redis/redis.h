/* The store that several daemons share: buckets in Redis or Valkey.
 *
 * It has one thread. A request goes down this list, and its answer comes back up.
 *   queue   holds it to its deadline, and joins it to the others that wait on the same buckets
 *   round   takes that `cohort` on, until Redis has confirmed an outcome for each of them
 *   draft   applies the rule to a guess at the buckets; `takes` steps in where they are hot
 *   commit  sends the script, and follows redirects
 *   nodes   knows which server has which slot, from the servers or from `sentinels`
 *   link    is one connection, on which `checkup` logs in and watches the server */
#pragma once

#include "store/redis/options.h"
#include "store/store.h"

/* The memory bound is that of its guesses. It connects in the background. */
struct store *redis_store_create(const struct redis_options *redis_options,
                                 const struct store_options *options, struct error *error);
