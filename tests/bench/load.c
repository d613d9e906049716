/* The load generator's command line and report. */
#include "load.h"

#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "usage: bench-load --connect ADDRESS... --protocol http|lines|resp --request TEXT [OPTION]...\n"
    "  --connect ADDRESS  127.0.0.1:PORT, tls:127.0.0.1:PORT or unix:PATH\n"
    "  --request TEXT     every eight '#' in it become a user's number\n"
    "  --greeting TEXT    a request that opens each connection\n"
    "  --denial TEXT      a reply that contains this is a denial, as is HTTP 429\n"
    "  --users N          how many users to draw from (100000)\n"
    "  --seed N           for the order of users (1)\n"
    "  --once             name each user once, then stop\n"
    "  --milliseconds N   stop after this long (1000)\n"
    "  --connections N    busy connections (64)\n"
    "  --depth N          requests in flight on each (1)\n"
    "  --idle N           further connections, silent after one request (0)\n"
    "  --rate N           requests a second; latency counts from when each was due (no limit)\n"
    "  --reconnect        a new connection for each request\n"
    "  --supervised       print \"ready\" once connected, start at a line on standard input,\n"
    "                     stop early at a second, and disconnect at its end";

static const struct option options[] = {
    {.name = "connect", .has_arg = required_argument, .val = 'a'},
    {.name = "protocol", .has_arg = required_argument, .val = 'p'},
    {.name = "request", .has_arg = required_argument, .val = 'q'},
    {.name = "greeting", .has_arg = required_argument, .val = 'g'},
    {.name = "denial", .has_arg = required_argument, .val = 'n'},
    {.name = "users", .has_arg = required_argument, .val = 'u'},
    {.name = "seed", .has_arg = required_argument, .val = 's'},
    {.name = "once", .has_arg = no_argument, .val = 'o'},
    {.name = "milliseconds", .has_arg = required_argument, .val = 'm'},
    {.name = "connections", .has_arg = required_argument, .val = 'c'},
    {.name = "depth", .has_arg = required_argument, .val = 'd'},
    {.name = "idle", .has_arg = required_argument, .val = 'i'},
    {.name = "rate", .has_arg = required_argument, .val = 'r'},
    {.name = "reconnect", .has_arg = no_argument, .val = 'R'},
    {.name = "supervised", .has_arg = no_argument, .val = 'S'},
    {0},
};

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count > 0 ? count : 1, size);
    if (memory == NULL) {
        err(EXIT_FAILURE, "calloc");
    }
    return memory;
}

static uint64_t parse_count(const char *text)
{
    char *end = NULL;
    errno = 0;
    uint64_t count = strtoull(text, &end, 10);
    if (errno != 0 || end == text || *end != '\0' || count > MAX_USERS) {
        errx(EXIT_FAILURE, "'%s' is not a whole number up to %d", text, MAX_USERS);
    }
    return count;
}

static void apply_option(struct plan *plan, int option, const char *value)
{
    switch (option) {
    case 'a':
        if (plan->endpoint_count == MAX_ENDPOINTS) {
            errx(EXIT_FAILURE, "at most %d addresses", MAX_ENDPOINTS);
        }
        endpoint_init(&plan->endpoints[plan->endpoint_count++], value);
        break;
    case 'p':
        plan->protocol = protocol_find(value);
        break;
    case 'q':
        plan->requests.template = value;
        break;
    case 'g':
        plan->greeting = value;
        break;
    case 'n':
        plan->denial = value;
        break;
    case 'u':
        plan->requests.users = parse_count(value);
        break;
    case 's':
        plan->requests.seed = parse_count(value);
        break;
    case 'o':
        plan->requests.once = true;
        break;
    case 'm':
        plan->duration_ms = parse_count(value);
        break;
    case 'c':
        plan->connections = parse_count(value);
        break;
    case 'd':
        plan->depth = parse_count(value);
        break;
    case 'i':
        plan->idle = parse_count(value);
        break;
    case 'r':
        plan->rate = parse_count(value);
        break;
    case 'R':
        plan->reconnect = true;
        break;
    case 'S':
        plan->supervised = true;
        break;
    default:
        errx(EXIT_FAILURE, "%s", usage);
    }
}

static void parse_arguments(struct plan *plan, int argc, char **argv)
{
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        apply_option(plan, option, optarg);
    }
    if (optind != argc || plan->endpoint_count == 0 || plan->protocol == NULL ||
        plan->requests.template == NULL) {
        errx(EXIT_FAILURE, "%s", usage);
    }
    if (plan->connections == 0 || plan->depth == 0 || plan->requests.users == 0) {
        errx(EXIT_FAILURE, "--connections, --depth and --users must be at least 1");
    }
    if (plan->reconnect && plan->depth != 1) {
        errx(EXIT_FAILURE, "--reconnect needs a depth of 1");
    }
}

static void print_tally(const struct tally *tally)
{
    printf("{\"allowed\":%" PRIu64 ",\"denied\":%" PRIu64 ",\"errors\":%" PRIu64
           ",\"seconds\":%.6f,\"p50_us\":%.1f,\"p99_us\":%.1f,\"p999_us\":%.1f,\"max_us\":%.1f}\n",
           tally->replies[OUTCOME_ALLOWED], tally->replies[OUTCOME_DENIED],
           tally->replies[OUTCOME_ERROR], (double)tally->elapsed_ns / 1e9,
           latency_quantile_us(&tally->latency, 0.5), latency_quantile_us(&tally->latency, 0.99),
           latency_quantile_us(&tally->latency, 0.999), (double)tally->latency.max_ns / 1e3);
}

int main(int argc, char **argv)
{
    struct plan plan = {
        .requests = {.users = 100000, .seed = 1},
        .connections = 64,
        .depth = 1,
        .duration_ms = 1000,
    };
    parse_arguments(&plan, argc, argv);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    /* A buffer could swallow the line that the event loop watches for. */
    (void)setvbuf(stdin, NULL, _IONBF, 0);

    requests_init(&plan.requests);
    struct run *run = run_create(&plan);
    if (plan.supervised) {
        puts("ready");
        (void)getchar();
    }
    const struct tally *tally = run_measure(run);
    print_tally(tally);
    while (plan.supervised && getchar() != EOF) {
    }

    int status = tally->replies[OUTCOME_ERROR] == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    run_destroy(run);
    requests_finish(&plan.requests);
    return status;
}
