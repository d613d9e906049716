/* A pass over the buckets in Redis, a page of keys at a time and one primary after another. */
#pragma once

#include "store/redis/nodes.h"

/* On the store's thread. Wakes the job when it is over. */
void redis_scan_start(struct nodes *nodes, struct store_scan *job);
