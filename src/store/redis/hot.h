/* The value of a bucket that several daemons want at once.
 *
 * Compare-and-set has one winner in each round trip, but takes commute. So a hot value is a head
 * and then a list of takes. The head has the record, and a gauge: a level that rises at a rate.
 * From the gauge the script sees whether a demand fits, and adds it to the list. From the record
 * and the list every daemon gets the exact state, and the rule has the last word, so an error of
 * rounding in the gauge can cost a round trip or a token, and never grants one.
 *
 * Any other write replaces the whole value by compare-and-set, and so ends its generation. */
#pragma once

#include "base/buffer.h"
#include "core/record.h"

#define HOT_FORMAT "\xBF"

/* As the script reads them. In Redis every number is little-endian. */
struct __attribute__((packed)) hot_head {
    char format;
    uint64_t generation;
    double level;
    double rate; /* tokens a microsecond */
    double capacity;
    double at_us;
    double ends_us;    /* when the limit or its period does, and the gauge with it */
    double crowded_us; /* when a take last followed another daemon's */
    uint32_t writer;   /* of the last take */
    uint16_t record_length;
};

struct __attribute__((packed)) hot_take {
    double at_us;
    double tokens;
    uint32_t writer;
};

/* A demand is a byte that counts these, and then they. */
struct __attribute__((packed)) hot_claim {
    uint16_t key; /* counted from 1 */
    double tokens;
};

/* Gives the record after all the takes. Returns false unless it is a sound hot value. */
bool hot_read(struct text value, struct hot_head *head, struct record *record,
              const struct limit *likely);

/* Whether a gauge can follow the record: a bucket's or a quota's. */
bool hot_suits(const struct record *record);
/* Starts a generation. The record must be one that the rule has just brought up to date. */
struct hot_head hot_open(const struct record *record, uint32_t writer, int64_t now_us);
/* A value without takes, whose gauge is set to the record. */
void hot_write(struct buffer *value, struct hot_head head, const struct record *record);

/* Lets time pass up to `at_us`, and takes the tokens whether they are there or not. */
void hot_charge(struct record *record, int64_t at_us, int64_t tokens);
