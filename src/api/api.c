#include "api/api.h"

#include "api/batch.h"
#include "base/pool.h"

#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

#define MAX_RUNNING_REPLAYS 2
#define MAX_WAITING_REPLAYS 64

/* No policy's name has brackets, so these cannot clash with one. */
#define OWN_LIMITS "(own)"
#define THROTTLE "(throttle)"

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static struct tally *tally_named(struct api *api, const char *name)
{
    char **found = tfind(name, &api->tallies, compare_names);
    if (found)
        return CONTAINER_OF(*found, struct tally, name);
    struct tally *tally = tally_create(name, api->worker_count);
    if (!tally || tsearch(tally->name, &api->tallies, compare_names))
        return tally;
    tally_destroy(tally);
    return NULL;
}

static void destroy_tally_named(void *name)
{
    tally_destroy(CONTAINER_OF(name, struct tally, name));
}

bool api_init(struct api *api)
{
    size_t size = api->worker_count * sizeof(*api->workers);
    api->workers = aligned_alloc(alignof(struct api_worker), size);
    if (!api->workers)
        return false;
    memset(api->workers, 0, size);

    api->started_us = clock_now_us(api->clock);
    rl_space_init(&api->throttle.space, THROTTLE, strlen(THROTTLE));
    api->throttle.tally = tally_named(api, THROTTLE);
    api->own_limits = tally_named(api, OWN_LIMITS);
    api->replayers = pool_create(&(struct pool_options){
        .name = "replay",
        .threads = MIN(api->worker_count, MAX_RUNNING_REPLAYS),
        .max_waiting = MAX_WAITING_REPLAYS,
        .background = true,
    });
    return api->throttle.tally && api->own_limits && api->replayers;
}

void api_finish(struct api *api)
{
    pool_destroy(api->replayers);
    for (size_t i = 0; api->workers && i < api->worker_count; i++)
        batch_free_spares(&api->workers[i]);
    free(api->workers);
    tdestroy(api->tallies, destroy_tally_named);
}

bool api_prepare(struct api *api, struct settings *settings)
{
    for (size_t i = 0; i < settings->policy_count; i++) {
        struct policy *policy = &settings->policies[i];
        policy->tally = tally_named(api, policy->space.name);
        if (!policy->tally)
            return false;
    }
    return true;
}
