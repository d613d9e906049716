#include "store/redis/guesses.h"

#include <stdlib.h>

static struct guess *create(struct guesses *guesses, const struct key *key, bool is_id,
                            int64_t now_us)
{
    struct buffer *name = &guesses->name;
    buffer_clear(name);
    redis_key_put(name, guesses->context->redis.prefix, key, is_id);
    struct guess *guess =
        name->failed ? NULL : malloc(sizeof(*guess) + name->length + key->user_length);
    if (!guess)
        return NULL;
    *guess = (struct guess){.policy = *key->policy, .key = *key, .cluster_slot = -1};
    guess->item.key = (struct text){memcpy(guess->text, name->bytes, name->length), name->length};
    guess->key.user = memcpy(guess->text + name->length, key->user, key->user_length);
    guess->key.policy = &guess->policy;

    struct record record;
    if (table_get(guesses->known->confirmed, key, &record) &&
        record_expiry_us(&record, FULL_GRACE, 0) > now_us)
        redis_value_write(&guess->item.held, &record, guesses->context->writer);
    LIST_INSERT_HEAD(&guesses->chains[key->hash % GUESS_CHAINS], guess, chain);
    return guess;
}

struct guess *guesses_hold(struct guesses *guesses, const struct key *key, bool is_id,
                           int64_t now_us)
{
    struct guess *guess = LIST_FIRST(&guesses->chains[key->hash % GUESS_CHAINS]);
    while (guess && !key_equal(&guess->key, key))
        guess = LIST_NEXT(guess, chain);
    if (guess || (guess = create(guesses, key, is_id, now_us)))
        guess->holders++;
    return guess;
}

void guesses_remember(struct guesses *guesses, const struct guess *guess)
{
    struct record record;
    bool exists =
        redis_value_read(&guess->item.held, &record, &guesses->last_limit) == VALUE_BUCKET;
    known_learn(guesses->known, &guess->key, exists ? &record : NULL);
    if (exists)
        guesses->last_limit = *record.limit;
}

void guess_release(struct guess *guess)
{
    if (--guess->holders > 0)
        return;
    LIST_REMOVE(guess, chain);
    buffer_finish(&guess->item.held);
    buffer_finish(&guess->item.next);
    buffer_finish(&guess->base);
    buffer_finish(&guess->written);
    free(guess);
}

uint16_t guess_slot(struct guess *guess, const struct nodes *nodes)
{
    if (!nodes_are_cluster(nodes))
        return 0;
    if (guess->cluster_slot < 0)
        guess->cluster_slot = redis_key_slot(guess->item.key);
    return (uint16_t)guess->cluster_slot;
}
