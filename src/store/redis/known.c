#include "store/redis/known.h"

#include "store/codec.h"

/* A Redis that refuses writes still answers reads, which must not undo the local spending. */
static bool is_news(struct known *known, const struct key *key, const struct record *record)
{
    struct record before;
    bool was_known = table_get(known->confirmed, key, &before);
    if (!was_known || !record)
        return was_known || record;
    char bytes[2][CODEC_MAX_BYTES];
    return !text_equal((struct text){bytes[0], codec_encode(&before, bytes[0])},
                       (struct text){bytes[1], codec_encode(record, bytes[1])});
}

void known_learn(struct known *known, const struct key *key, const struct record *record)
{
    if (known->has_decided_alone && (!*known->trouble || is_news(known, key, record)))
        table_erase(known->local, key);
    if (record)
        table_put_evicting(known->confirmed, key, record);
    else
        table_erase(known->confirmed, key);
}

static enum failure copy_confirmed(struct known *known, const struct transaction *transaction)
{
    struct record record;
    for (size_t i = 0; i < transaction_key_count(transaction); i++) {
        const struct key *key = transaction_key(transaction, i);
        if (table_get(known->local, key, &record) || !table_get(known->confirmed, key, &record))
            continue;
        if (table_bytes(known->local) >= known->max_local_bytes)
            return FAILURE_TABLE_FULL;
        if (!table_put(known->local, key, &record))
            return FAILURE_NO_MEMORY;
    }
    return FAILURE_NONE;
}

enum failure known_decide_alone(struct known *known, struct transaction *transaction)
{
    known->has_decided_alone = true;
    /* Or one worker's copy could land on what another has just spent. */
    pthread_mutex_lock(&known->local_mutex);
    enum failure failure = copy_confirmed(known, transaction);
    pthread_mutex_unlock(&known->local_mutex);
    return failure ? failure : table_apply(known->local, transaction);
}
