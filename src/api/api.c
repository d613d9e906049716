#include "api/api.h"

#include "base/pool.h"

#include <search.h>
#include <stdlib.h>

#define MAX_WAITING_SMALL_REPLAYS 64
#define MAX_WAITING_LARGE_REPLAYS 2

/* No policy's name has brackets, so these cannot clash with one. */
static const char *const unnamed_names[UNNAMED_COUNT] = {
    [UNNAMED_OWN] = OWN_LIMITS,
    [UNNAMED_THROTTLE] = "(throttle)",
};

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
    for (size_t i = 0; i < UNNAMED_COUNT; i++) {
        policy_name_init(&api->unnamed[i].name, unnamed_names[i], strlen(unnamed_names[i]));
        api->unnamed[i].tally = tally_named(api, unnamed_names[i]);
        if (!api->unnamed[i].tally)
            return false;
    }
    api->small_replays = pool_create(
        &(struct pool_options){"replay", 1, MAX_WAITING_SMALL_REPLAYS, .background = true});
    api->large_replays = pool_create(
        &(struct pool_options){"replay", 1, MAX_WAITING_LARGE_REPLAYS, .background = true});
    return api->small_replays && api->large_replays;
}

void api_finish(struct api *api)
{
    pool_destroy(api->small_replays);
    pool_destroy(api->large_replays);
    free(api->workers);
    tdestroy(api->tallies, destroy_tally_named);
}

bool api_prepare(struct api *api, struct settings *settings)
{
    for (size_t i = 0; i < settings->policy_count; i++) {
        struct policy *policy = &settings->policies[i];
        policy->tally = tally_named(api, policy->name.text);
        if (!policy->tally)
            return false;
    }
    return true;
}
