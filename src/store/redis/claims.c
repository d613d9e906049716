#include "store/redis/claims.h"

#include <stdlib.h>

static struct claim *create(struct claims *claims, const struct rl_key *key, int64_t now_us)
{
    struct buffer *name = &claims->name;
    buffer_clear(name);
    redis_key_put(name, claims->context->redis.prefix, key);
    struct claim *claim =
        name->failed ? NULL : malloc(sizeof(*claim) + name->length + key->user_length);
    if (!claim)
        return NULL;
    *claim = (struct claim){.space = *key->space, .key = *key, .cluster_slot = -1};
    claim->item.key = (struct text){memcpy(claim->text, name->bytes, name->length), name->length};
    claim->key.user = memcpy(claim->text + name->length, key->user, key->user_length);
    claim->key.space = &claim->space;

    if (rl_table_get(claims->guesses, key, &claim->bucket) &&
        rl_bucket_expiry_us(&claim->bucket, RL_FULL_GRACE) > now_us)
        redis_value_write(&claim->item.held, &claim->bucket, claims->context->writer);
    LIST_INSERT_HEAD(&claims->chains[key->hash % CLAIM_CHAINS], claim, chain);
    return claim;
}

struct claim *claims_hold(struct claims *claims, const struct rl_key *key, int64_t now_us)
{
    struct claim *claim = LIST_FIRST(&claims->chains[key->hash % CLAIM_CHAINS]);
    while (claim && !rl_key_equal(&claim->key, key))
        claim = LIST_NEXT(claim, chain);
    if (claim || (claim = create(claims, key, now_us)))
        claim->holders++;
    return claim;
}

void claims_release(struct claims *claims, struct claim *claim)
{
    if (--claim->holders > 0)
        return;
    bool is_bucket = redis_value_read(&claim->item.held, &claim->bucket) == VALUE_BUCKET;
    rl_table_cache(claims->guesses, &claim->key, is_bucket ? &claim->bucket : NULL);
    LIST_REMOVE(claim, chain);
    free(claim);
}

uint16_t claim_slot(struct claim *claim, const struct nodes *nodes)
{
    if (!nodes_are_cluster(nodes))
        return 0;
    if (claim->cluster_slot < 0)
        claim->cluster_slot = redis_key_slot(claim->item.key);
    return (uint16_t)claim->cluster_slot;
}
