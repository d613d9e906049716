/* Each token comes back exactly one length after it was taken. A lease is the same, with takes that
 * are meant to be returned early.
 *
 * The state lists the takes in order of time, on a clock of its own. */
#include "core/record.h"

#include <assert.h>
#include <sys/param.h>

#define LENGTH_US 0 /* the one value */
#define EXACT_TAKES 128
#define MAX_USED (2 * RL_MAX_TOKENS)
#define MAX_CLOCK_US (INT64_C(1) << 62)

struct take {
    int64_t at_us; /* ahead of the clock for a caller who is waiting */
    int64_t tokens;
};

#define HEAD_WORDS 3
#define MAX_TAKES ((MAX_STATE_WORDS - HEAD_WORDS) / 2)

struct window {
    int64_t clock_us;
    int64_t used;
    int64_t back_before_us; /* takes from before this have come back */
    struct take takes[MAX_TAKES];
};

static struct window *window_of(const struct record *record)
{
    return (struct window *)record->state;
}

static size_t count_of(const struct record *record)
{
    return (record->state_words - HEAD_WORDS) / 2;
}

static void set_count(struct record *record, size_t count)
{
    assert(count <= MAX_TAKES);
    record->state_words = HEAD_WORDS + 2 * count;
}

static void drop(struct record *record, size_t first, size_t count)
{
    struct take *takes = window_of(record)->takes;
    size_t rest = count_of(record) - first - count;
    if (count > 0 && rest > 0)
        memmove(takes + first, takes + first + count, rest * sizeof(*takes));
    set_count(record, first + rest);
}

static int64_t time_left_us(const struct record *record, int64_t taken_at_us)
{
    return taken_at_us + record->limit->values[LENGTH_US] - window_of(record)->clock_us;
}

/* Until the last waiting caller goes. */
static int64_t queue_us(const struct record *record)
{
    const struct window *window = window_of(record);
    size_t count = count_of(record);
    return count ? MAX(window->takes[count - 1].at_us - window->clock_us, 0) : 0;
}

static void drop_those_that_are_back(struct record *record)
{
    struct window *window = window_of(record);
    size_t back = 0;
    for (; back < count_of(record) && time_left_us(record, window->takes[back].at_us) <= 0;
         back++) {
        window->used -= window->takes[back].tokens;
        window->back_before_us = window->takes[back].at_us + 1;
    }
    drop(record, 0, back);
}

static void advance(struct record *record, int64_t elapsed_us)
{
    struct window *window = window_of(record);
    window->clock_us += MIN(elapsed_us, MAX_CLOCK_US - window->clock_us);
    drop_those_that_are_back(record);
}

/* Until no more than that many are in use. */
static int64_t time_until_used_us(const struct record *record, int64_t most)
{
    const struct window *window = window_of(record);
    if (window->used <= most)
        return 0;
    const struct take *take = window->takes;
    for (int64_t used = window->used - take->tokens; used > most; used -= take->tokens)
        take++;
    return time_left_us(record, take->at_us);
}

static int64_t wait_us(const struct record *record, int64_t tokens)
{
    if (tokens > record->limit->capacity)
        return RL_NEVER;
    int64_t for_room_us = time_until_used_us(record, record->limit->capacity - tokens);
    return tokens > 0 ? MAX(for_room_us, queue_us(record)) : for_room_us;
}

/* Joins the takes in each hundredth of the length, at the latest one's time. The hundredths are
 * fixed, so that a take can be moved again and again and still never leave its own. A long queue
 * doubles them, which keeps that true, and leaves fewer than MAX_TAKES. */
static void merge(struct record *record)
{
    struct take *takes = window_of(record)->takes;
    int64_t length_us = record->limit->values[LENGTH_US];
    int64_t slice_us = length_us / 100;
    for (int64_t lengths = 1 + queue_us(record) / length_us; lengths >= 2; lengths /= 2)
        slice_us *= 2;

    size_t kept = 0;
    int64_t slice_end_us = 0;
    for (size_t i = 0; i < count_of(record); i++) {
        struct take take = takes[i];
        if (take.at_us < slice_end_us)
            take.tokens += takes[--kept].tokens;
        else if (take.at_us < slice_end_us + slice_us)
            slice_end_us += slice_us;
        else
            slice_end_us = (take.at_us / slice_us + 1) * slice_us;
        takes[kept++] = take;
    }
    set_count(record, kept);
}

static void take(struct record *record, int64_t tokens, int64_t delay_us)
{
    struct window *window = window_of(record);
    struct take *takes = window->takes;
    struct take new = {window->clock_us + delay_us, MIN(tokens, MAX_USED - window->used)};
    if (new.tokens == 0)
        return;
    window->used += new.tokens;

    size_t count = count_of(record);
    size_t place = count;
    while (place > 0 && takes[place - 1].at_us > new.at_us)
        place--;
    if (place > 0 && takes[place - 1].at_us == new.at_us) {
        takes[place - 1].tokens += new.tokens;
        return;
    }
    set_count(record, count + 1);
    if (place < count)
        memmove(takes + place + 1, takes + place, (count - place) * sizeof(*takes));
    takes[place] = new;
    if (count + 1 > EXACT_TAKES)
        merge(record);
}

/* Returns how many there were. */
static int64_t take_out_of(struct record *record, size_t index, int64_t tokens)
{
    struct window *window = window_of(record);
    tokens = MIN(tokens, window->takes[index].tokens);
    window->takes[index].tokens -= tokens;
    window->used -= tokens;
    drop(record, index, window->takes[index].tokens == 0);
    return tokens;
}

static int64_t refund(struct record *record, int64_t tokens)
{
    int64_t refunded = 0;
    while (refunded < tokens && count_of(record) > 0)
        refunded += take_out_of(record, count_of(record) - 1, tokens - refunded);
    /* They may have been anybody's, so no id can count on its own any more. */
    if (refunded > 0)
        record->flags &= ~(unsigned)RECORD_GENERATION;
    return refunded;
}

static struct receipt receipt(const struct record *record, int64_t delay_us)
{
    return (struct receipt){{window_of(record)->clock_us + delay_us}};
}

static bool release(struct record *record, const struct past_take *past, int64_t tokens)
{
    const struct window *window = window_of(record);
    int64_t at_us = past->receipt.words[0];
    if (at_us < window->back_before_us || at_us > MAX_CLOCK_US || time_left_us(record, at_us) <= 0)
        return false;

    /* It is where it was, or was merged into the next one after. */
    size_t first = 0;
    for (size_t end = count_of(record); first < end;) {
        size_t middle = (first + end) / 2;
        if (window->takes[middle].at_us < at_us)
            first = middle + 1;
        else
            end = middle;
    }
    while (tokens > 0 && first < count_of(record))
        tokens -= take_out_of(record, first, tokens);
    return true;
}

static int64_t expires_after_us(const struct record *record)
{
    size_t count = count_of(record);
    return count ? time_left_us(record, window_of(record)->takes[count - 1].at_us) : 0;
}

static struct state describe(const struct record *record)
{
    int64_t used = window_of(record)->used;
    return (struct state){
        .remaining = queue_us(record) > 0 ? 0 : MAX(record->limit->capacity - used, 0),
        .reset_after_us = expires_after_us(record),
        .used = used,
        .resets_at_s = NOT_SHOWN,
        .previous = NOT_SHOWN,
    };
}

static int64_t spent(const struct record *record)
{
    return window_of(record)->used;
}

static bool is_valid(const struct record *record)
{
    const struct window *window = window_of(record);
    if ((record->state_words - HEAD_WORDS) % 2 || count_of(record) >= MAX_TAKES ||
        (uint64_t)window->clock_us > MAX_CLOCK_US || window->back_before_us < 0)
        return false;
    int64_t used = 0;
    int64_t last_us = MAX(window->clock_us - record->limit->values[LENGTH_US], -1);
    for (const struct take *take = window->takes; take < window->takes + count_of(record); take++) {
        if (take->at_us <= last_us || take->at_us > window->clock_us + RL_MAX_PERIOD ||
            take->tokens < 1 || take->tokens > MAX_USED)
            return false;
        last_us = take->at_us;
        used += take->tokens;
    }
    return used == window->used && used <= MAX_USED;
}

static const char *derive(struct limit *limit)
{
    int64_t length_us = limit->values[LENGTH_US];
    return length_us >= RL_MIN_PERIOD && length_us <= RL_MAX_PERIOD ? NULL
                                                                    : "its length is missing";
}

static int64_t span_us(const struct limit *limit, const struct state *state)
{
    (void)state;
    return limit->values[LENGTH_US];
}

#define WINDOW_FUNCTIONS                                                                           \
    .state_words = HEAD_WORDS, .grows = true, .derive = derive, .span_us = span_us,                \
    .is_valid = is_valid, .advance = advance, .begin = drop_those_that_are_back,                   \
    .wait_us = wait_us, .take = take, .refund = refund, .receipt = receipt, .release = release,    \
    .describe = describe, .spent = spent, .expires_after_us = expires_after_us

const struct kind window_kind = {
    .name = "window",
    .code = 3,
    .members = (const struct member[]){{"window", FORM_DURATION, 1 << LENGTH_US}, {0}},
    .can_wait = true,
    WINDOW_FUNCTIONS,
};

const struct kind lease_kind = {
    .name = "lease",
    .code = 4,
    .members = (const struct member[]){{"lease", FORM_DURATION, 1 << LENGTH_US}, {0}},
    .is_lease = true,
    WINDOW_FUNCTIONS,
};
