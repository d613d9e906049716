#include "protocol/http/gate.h"

#include "api/replies.h"
#include "api/request.h"

#include <sodium.h>

#define DIGEST_BYTES 16

static struct text take_last_entry(struct text *list)
{
    const char *comma = memrchr(list->bytes, ',', list->length);
    struct text entry = comma ? text_between(comma + 1, list->bytes + list->length) : *list;
    list->length -= entry.length + (comma != NULL);
    return text_trim(entry);
}

/* From the right, because each proxy appends: what lies left of the first stranger is that
 * stranger's own word. */
static bool find_visitor(const struct settings *settings, const struct http_head *head,
                         struct in6_addr *visitor, struct error *error)
{
    if (head->forwarded_count == 0)
        return FAIL(error, "X-Forwarded-For is missing: have the proxy send the visitor's address");
    bool found = false;
    for (size_t i = head->forwarded_count; i-- > 0;) {
        struct text list = head->forwarded_for[i];
        do {
            struct in6_addr address;
            if (!ip_parse_endpoint(take_last_entry(&list), &address))
                return found || FAIL(error, "X-Forwarded-For must end with an IP address");
            *visitor = address;
            found = true;
            if (!networks_contain(settings->trusted_proxies, visitor))
                return true;
        } while (list.length > 0);
    }
    return true;
}

static bool find_header(const struct http_head *head, const char *wanted, struct text *found,
                        struct error *error)
{
    struct text rest = head->headers;
    struct text name;
    struct text value;
    while (http_next_header(&rest, &name, &value)) {
        if (!text_is_any_case(name, wanted))
            continue;
        /* The backend might go by one of them while the other one pays. */
        if (found->bytes)
            return FAIL(error, "more than one %s header", wanted);
        *found = value;
    }
    return true;
}

static void put_digest(struct buffer *user, struct text value)
{
    unsigned char digest[crypto_hash_sha256_BYTES];
    char hex[DIGEST_BYTES * 2 + 1];
    crypto_hash_sha256(digest, (const unsigned char *)value.bytes, value.length);
    buffer_put(user, sodium_bin2hex(hex, sizeof(hex), digest, DIGEST_BYTES));
}

static void put_user(struct buffer *user, enum gate_key key, struct text value,
                     const struct in6_addr *visitor)
{
    if (key == GATE_KEY_GLOBAL) {
        buffer_put(user, "global");
    } else if (value.length == 0) {
        buffer_put(user, "ip:");
        ip_put_subscriber(user, visitor);
    } else if (key == GATE_KEY_CREDENTIAL) {
        buffer_put(user, "key:");
        put_digest(user, value);
    } else if (strlen("id:") + value.length <= RL_MAX_KEY_BYTES && text_is_utf8(value)) {
        buffer_put(user, "id:");
        buffer_put_text(user, value);
    } else {
        buffer_put(user, "id:sha256:");
        put_digest(user, value);
    }
}

static bool repeats_a_bucket(const struct request_item *items, size_t index)
{
    for (size_t i = 0; i < index; i++) {
        if (items[i].policy == items[index].policy && text_equal(items[i].user, items[index].user))
            return true;
    }
    return false;
}

bool gate_decode(const struct gate *gate, const struct http_head *head, struct batch *batch,
                 struct call *call, struct error *error)
{
    struct in6_addr visitor;
    if (!find_visitor(batch->settings, head, &visitor, error))
        return false;

    char users[MAX_STEPS][RL_MAX_KEY_BYTES + 1];
    struct request_item items[MAX_STEPS];
    size_t count = 0;
    for (size_t i = 0; i < gate->limit_count; i++) {
        const struct gate_limit *limit = &gate->limits[i];
        struct text value = {0};
        if (limit->header && !find_header(head, limit->header, &value, error))
            return false;
        struct buffer user = BUFFER_OVER(users[count]);
        put_user(&user, limit->key, value, &visitor);
        items[count] = (struct request_item){limit->policy, buffer_text(&user), .tokens = 1};
        /* A missing header falls back on the address, which another limit may have charged. */
        count += !repeats_a_bucket(items, count);
    }
    call->encode = encode_outcomes;
    call->is_all = true;
    return call_ask(batch, call, &(struct request){ACTION_CHECK, items, count}, error);
}
