/* User numbers have a fixed width, so lengths inside the template stay true. */
#include "load.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

/* A 64-bit linear congruential generator, whose upper half is random enough to pick users. */
static uint64_t random_user(struct requests *requests)
{
    requests->seed = requests->seed * 6364136223846793005U + 1442695040888963407U;
    return (requests->seed >> 32) * requests->users >> 32;
}

static bool coprime(uint64_t a, uint64_t b)
{
    while (b != 0) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a == 1;
}

void requests_init(struct requests *requests)
{
    requests->size = strlen(requests->template);
    requests->holes = allocate(requests->size, sizeof *requests->holes);
    for (size_t i = 0; i < requests->size; i++) {
        if (requests->template[i] == '#') {
            requests->holes[requests->hole_count++] = i;
        }
    }
    if (requests->hole_count == 0 || requests->hole_count % USER_DIGITS != 0) {
        errx(EXIT_FAILURE, "the request needs %d '#' for each user in it", USER_DIGITS);
    }
    requests->serial = requests->seed * MAX_USERS;
    requests->has_extras = strpbrk(requests->template, "~@") != NULL;
    /* Steps of a size coprime to the number of users reach each of them exactly once. */
    do {
        requests->stride = random_user(requests);
    } while (!coprime(requests->stride, requests->users));
}

void requests_finish(struct requests *requests)
{
    free(requests->holes);
}

bool requests_exhausted(const struct requests *requests)
{
    return requests->once && requests->drawn >= requests->users;
}

static uint64_t next_user(struct requests *requests)
{
    if (requests->once) {
        return requests->drawn++ * requests->stride % requests->users;
    }
    return random_user(requests);
}

static void fill_runs(const struct requests *requests, char *out, char mark, size_t digits,
                      uint64_t number)
{
    for (const char *run = requests->template; (run = strchr(run, mark)); run += digits) {
        uint64_t rest = number;
        for (size_t digit = digits; digit-- > 0; rest /= 10) {
            out[(size_t)(run - requests->template) + digit] = (char)('0' + rest % 10);
        }
    }
}

void requests_render(struct requests *requests, char *out)
{
    memcpy(out, requests->template, requests->size);
    uint64_t last_user = 0;
    for (size_t first = 0; first < requests->hole_count; first += USER_DIGITS) {
        uint64_t user = last_user = next_user(requests);
        for (size_t digit = USER_DIGITS; digit-- > 0; user /= 10) {
            out[requests->holes[first + digit]] = (char)('0' + user % 10);
        }
    }
    if (requests->has_extras) {
        fill_runs(requests, out, '~', USER_DIGITS, last_user);
        fill_runs(requests, out, '@', SERIAL_DIGITS, requests->serial++);
    }
}
