/* Tokens come back smoothly. Amounts are counted in parts of a token so small that each microsecond
 * adds a whole number of them, which keeps all the arithmetic exact. */
#include "core/kinds/bucket.h"

#include "core/wide.h"

#include <sys/param.h>

#define MILLION INT64_C(1000000)

/* Without a rate any division of a token would do. A fine one keeps the fraction that a bucket
 * brings along from another limit. */
#define PARTS_WITHOUT_REFILL INT64_C(1000000000000000000)

enum value {
    REFILL,
    REFILL_MILLIONTHS,
    PERIOD_US,
    PARTS_PER_US,
    PARTS_PER_TOKEN,
};

/* The state is two amounts of parts, in two words each. */
enum amount {
    SPENT = 0,     /* what it lacks of being full; above the capacity in debt */
    SET_ASIDE = 2, /* spending that was cut off when the capacity shrank */
    STATE_WORDS = 4,
};

static wide join(const int64_t words[2])
{
    return (wide)((unsigned_wide)words[1] << 64 | (uint64_t)words[0]);
}

static wide get(const struct record *record, enum amount amount)
{
    return join(&record->state[amount]);
}

static void set(struct record *record, enum amount amount, wide parts)
{
    record->state[amount] = (int64_t)(uint64_t)parts;
    record->state[amount + 1] = (int64_t)(parts >> 64);
}

/* Without a branch, which no processor could predict. */
static wide at_least_zero(wide amount)
{
    return amount & ~(amount >> 127);
}

static wide parts_of(const struct limit *limit, int64_t tokens)
{
    return (wide)tokens * limit->values[PARTS_PER_TOKEN];
}

/* Rounded up, so a caller who waits exactly this long finds the tokens there. */
static int64_t time_to_gain(const struct limit *limit, wide parts)
{
    if (parts <= 0)
        return 0;
    if (limit->values[PARTS_PER_US] == 0)
        return RL_NEVER;
    wide wait_us = divide_rounding_up(parts, limit->values[PARTS_PER_US]);
    return (int64_t)MIN(wait_us, RL_NEVER);
}

/* Only what a full bucket has no room for pays off what was set aside. */
static void gain(struct record *record, wide parts)
{
    wide spent = get(record, SPENT) - parts;
    set(record, SPENT, at_least_zero(spent));
    if (get(record, SET_ASIDE) > 0)
        set(record, SET_ASIDE, at_least_zero(get(record, SET_ASIDE) + MIN(spent, 0)));
}

void bucket_advance(struct record *record, int64_t elapsed_us)
{
    gain(record, (wide)elapsed_us * record->limit->values[PARTS_PER_US]);
}

int64_t bucket_wait_us(const struct record *record, int64_t tokens)
{
    const struct limit *limit = record->limit;
    if (tokens > limit->capacity)
        return RL_NEVER;
    return time_to_gain(limit, get(record, SPENT) - parts_of(limit, limit->capacity - tokens));
}

void bucket_take(struct record *record, int64_t tokens, int64_t delay_us)
{
    (void)delay_us;
    const struct limit *limit = record->limit;
    wide spent = get(record, SPENT) + parts_of(limit, tokens);
    set(record, SPENT, MIN(spent, parts_of(limit, limit->capacity + RL_MAX_TOKENS)));
}

static int64_t spent_tokens(const struct record *record)
{
    return (int64_t)divide_rounding_up(get(record, SPENT) + get(record, SET_ASIDE),
                                       record->limit->values[PARTS_PER_TOKEN]);
}

static int64_t refund(struct record *record, int64_t tokens)
{
    tokens = MIN(tokens, spent_tokens(record));
    gain(record, parts_of(record->limit, tokens));
    return tokens;
}

/* Callers round against the user. */
static wide convert(wide parts, const struct limit *from, const struct limit *to, bool rounds_up)
{
    int64_t per_token = from->values[PARTS_PER_TOKEN];
    if (per_token == to->values[PARTS_PER_TOKEN])
        return parts;
    wide fraction = parts_of(to, (int64_t)(parts % per_token));
    return parts_of(to, (int64_t)(parts / per_token)) +
           (fraction + (rounds_up ? per_token - 1 : 0)) / per_token;
}

static struct receipt receipt(const struct record *record, int64_t delay_us)
{
    (void)delay_us;
    return (struct receipt){{record->state[SPENT], record->state[SPENT + 1]}};
}

/* No more than it would still lack had nothing been taken since: the rest it has had as refill. If
 * the rate has changed meanwhile, the higher one counts. */
static bool release(struct record *record, const struct past_take *past, int64_t tokens)
{
    const struct limit *then = past->limit;
    const struct limit *now = record->limit;
    wide lacked = MIN(at_least_zero(join(past->receipt.words)), parts_of(then, 2 * RL_MAX_TOKENS));
    wide at_old_rate = at_least_zero(lacked - (wide)past->age_us * then->values[PARTS_PER_US]);
    wide at_new_rate =
        convert(lacked, then, now, false) - (wide)past->age_us * now->values[PARTS_PER_US];
    wide lacks = MIN(convert(at_old_rate, then, now, false), at_least_zero(at_new_rate));
    gain(record, MIN(parts_of(now, tokens), lacks));
    return lacks > 0;
}

/* What was spent stays spent. A smaller capacity sets aside what does not fit, and growth brings as
 * much back, so that no series of changes makes tokens. Debt stays on top. */
__attribute__((noinline)) static void change_limit(struct record *record, const struct limit *limit)
{
    wide spent = convert(get(record, SPENT), record->limit, limit, true);
    wide aside = convert(get(record, SET_ASIDE), record->limit, limit, true);
    wide old_capacity = parts_of(limit, record->limit->capacity);
    wide capacity = parts_of(limit, limit->capacity);

    wide brought_back = capacity >= old_capacity ? MIN(capacity - old_capacity, aside)
                                                 : MIN(capacity - MIN(spent, old_capacity), 0);
    set(record, SPENT, spent + brought_back);
    set(record, SET_ASIDE, aside - brought_back);
}

struct level bucket_level(const struct record *record)
{
    const struct limit *limit = record->limit;
    wide spent = get(record, SPENT);
    int64_t missing = (int64_t)divide_rounding_up(spent, limit->values[PARTS_PER_TOKEN]);
    return (struct level){limit->capacity - missing, (int64_t)(parts_of(limit, missing) - spent)};
}

void bucket_set_level(struct record *record, struct level level)
{
    const struct limit *limit = record->limit;
    set(record, SPENT, parts_of(limit, limit->capacity - level.tokens) - level.parts);
}

struct state bucket_describe(const struct record *record)
{
    int64_t tokens = bucket_level(record).tokens;
    int64_t remaining = MAX(tokens, 0);
    return (struct state){
        .remaining = remaining,
        .debt = remaining - tokens,
        .reset_after_us = time_to_gain(record->limit, get(record, SPENT)),
        .used = NOT_SHOWN,
        .resets_at_s = NOT_SHOWN,
        .previous = NOT_SHOWN,
    };
}

static int64_t expires_after_us(const struct record *record)
{
    return time_to_gain(record->limit, get(record, SPENT) + get(record, SET_ASIDE));
}

static bool is_valid(const struct record *record)
{
    const struct limit *limit = record->limit;
    return record->state_words == STATE_WORDS && get(record, SPENT) >= 0 &&
           get(record, SET_ASIDE) >= 0 &&
           get(record, SPENT) <= parts_of(limit, limit->capacity + RL_MAX_TOKENS) &&
           get(record, SET_ASIDE) <= parts_of(limit, RL_MAX_TOKENS - limit->capacity);
}

/* Limits. */

static wide greatest_common_divisor(wide a, wide b)
{
    while (b != 0) {
        wide rest = (a | b) >> 64 ? a % b : (wide)((uint64_t)a % (uint64_t)b);
        a = b;
        b = rest;
    }
    return a;
}

enum rl_status bucket_derive_rate(struct limit *limit)
{
    int64_t *values = limit->values;
    wide parts_per_us = (wide)values[REFILL] * MILLION + values[REFILL_MILLIONTHS];
    wide parts_per_token = (wide)values[PERIOD_US] * MILLION;
    if (values[REFILL] < 0 || values[REFILL_MILLIONTHS] < 0 ||
        values[REFILL_MILLIONTHS] >= MILLION || parts_per_us > (wide)RL_MAX_TOKENS * MILLION)
        return RL_BAD_REFILL;
    if (values[PERIOD_US] < RL_MIN_PERIOD || values[PERIOD_US] > RL_MAX_PERIOD)
        return RL_BAD_PERIOD;

    wide common = greatest_common_divisor(parts_per_token, parts_per_us);
    parts_per_us /= common;
    parts_per_token /= common;
    if (parts_per_us > INT64_MAX || parts_per_token > INT64_MAX)
        return RL_BAD_RATE;
    values[PARTS_PER_US] = (int64_t)parts_per_us;
    values[PARTS_PER_TOKEN] = parts_per_us ? (int64_t)parts_per_token : PARTS_WITHOUT_REFILL;
    return RL_OK;
}

static const char *derive(struct limit *limit)
{
    if (bucket_derive_rate(limit) == RL_OK)
        return NULL;
    return "refill per period, as tokens per microsecond, does not fit 63 bits";
}

static int64_t span_us(const struct limit *limit, const struct state *state)
{
    (void)state;
    return time_to_gain(limit, parts_of(limit, limit->capacity));
}

struct limit bucket_limit(int64_t capacity, int64_t refill, int64_t refill_millionths,
                          int64_t period_us)
{
    return (struct limit){&bucket_kind, capacity, {refill, refill_millionths, period_us}};
}

struct limit bucket_limit_of(const struct rl_limit *limit)
{
    return (struct limit){&bucket_kind,
                          limit->capacity,
                          {limit->refill, limit->refill_millionths, limit->period_us,
                           limit->parts_per_us, limit->parts_per_token}};
}

struct rl_limit bucket_public_limit(const struct limit *limit)
{
    const int64_t *values = limit->values;
    return (struct rl_limit){limit->capacity,   values[REFILL],       values[REFILL_MILLIONTHS],
                             values[PERIOD_US], values[PARTS_PER_US], values[PARTS_PER_TOKEN]};
}

static const struct member members[] = {
    {"refill", FORM_DECIMAL, 1 << REFILL | 1 << REFILL_MILLIONTHS, .may_vary = true},
    {"period", FORM_DURATION, 1 << PERIOD_US, .may_vary = true, .usual = RL_SECOND},
    {0},
};

const struct kind bucket_kind = {
    .name = "bucket",
    .code = 1,
    .members = members,
    .state_words = STATE_WORDS,
    .resized_values = 1 << REFILL | 1 << REFILL_MILLIONTHS | 1 << PERIOD_US,
    .can_wait = true,
    .derive = derive,
    .span_us = span_us,
    .is_valid = is_valid,
    .advance = bucket_advance,
    .change_limit = change_limit,
    .wait_us = bucket_wait_us,
    .take = bucket_take,
    .refund = refund,
    .receipt = receipt,
    .release = release,
    .describe = bucket_describe,
    .spent = spent_tokens,
    .expires_after_us = expires_after_us,
};
