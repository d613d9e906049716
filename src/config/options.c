#include "config/options.h"

#include "config/loader.h"

#include <getopt.h>

const struct option_row option_rows[OPTION_ROWS] = {
    {"listen", "listen", "ADDR", "[tls:]IP:PORT or unix:PATH; repeatable (127.0.0.1:8429)",
     read_listen},
    {NULL, "capacity", "N", "tokens in a bucket of the default policy (5)", note_limit_flag},
    {NULL, "refill", "N", "tokens that it gains per period (1)", note_limit_flag},
    {NULL, "period", "D", "seconds, or such as 250ms, 15m, 1h, 30d (1s)", note_limit_flag},
    {"workers", "workers", "N", "threads that serve (one per usable CPU)", read_workers},
    {"state_dir", "state-dir", "DIR", "keep buckets there over a restart", read_state_dir},
    {"auth", "auth", "none", "listen beyond loopback without tokens", read_auth},
    {NULL, "client-token-file", "FILE", "the token that callers need", read_client_token_file},
    {NULL, "admin-token-file", "FILE", "the token that may do everything", read_admin_token_file},
    {"max_memory_mb", .read = read_max_memory},
    {"tls", .read = read_tls},
    {"policies", .read = note_policies},
    {"gate_callers", .read = read_gate_callers},
    {"trusted_proxies", .read = read_trusted_proxies},
    {"gates", .read = note_gates},
    {"store", .read = read_store},
};

enum {
    HELP = 'h',
    FIRST_LONG_OPTION = 256,
    CONFIG = FIRST_LONG_OPTION,
    CHECK_CONFIG,
    SHOW_VERSION,
    FIRST_ROW,
};

static bool choose_command(struct flags *flags, enum command command, struct error *error)
{
    bool is_first = flags->command == COMMAND_SERVE || flags->command == command;
    if (flags->command != COMMAND_HELP)
        flags->command = command;
    return is_first || flags->command == COMMAND_HELP ||
           FAIL(error, "give only one of replay, --check-config and --version");
}

static bool note_flag(struct flags *flags, int found, const char *word, struct error *error)
{
    switch (found) {
    case CONFIG:
        if (flags->config_path)
            return FAIL(error, "--config is given more than once");
        flags->config_path = optarg;
        return true;
    case CHECK_CONFIG:
        return choose_command(flags, COMMAND_CHECK_CONFIG, error);
    case HELP:
        return choose_command(flags, COMMAND_HELP, error);
    case SHOW_VERSION:
        return choose_command(flags, COMMAND_VERSION, error);
    case ':':
        return FAIL(error, "%s needs a value", word);
    case '?':
        return optopt > 0 && optopt < FIRST_LONG_OPTION
                   ? FAIL(error, "unknown option -%c (long options start with --)", optopt)
                   : FAIL(error, "unknown option %s", word);
    default:
        return json_add_raw(&flags->arena, &flags->values[found - FIRST_ROW],
                            option_rows[found - FIRST_ROW].flag, optarg) ||
               FAIL_NO_MEMORY(error);
    }
}

static bool note_replay(struct flags *flags, int count, char **words, struct error *error)
{
    if (strcmp(words[0], "replay") != 0)
        return FAIL(error, "unexpected argument \"%s\"", words[0]);
    if (count != 2)
        return FAIL(error, "replay takes one file, or - for standard input");
    for (size_t i = 0; i < OPTION_ROWS; i++) {
        if (flags->values[i].child)
            return FAIL(error, "replay takes no --%s: its limit is in its file",
                        option_rows[i].flag);
    }
    flags->replay_path = words[1];
    return choose_command(flags, COMMAND_REPLAY, error);
}

bool flags_parse(struct flags *flags, int argc, char **argv, struct error *error)
{
    struct option known[OPTION_ROWS + 5] = {
        {"config", required_argument, NULL, CONFIG},
        {"check-config", no_argument, NULL, CHECK_CONFIG},
        {"help", no_argument, NULL, HELP},
        {"version", no_argument, NULL, SHOW_VERSION},
    };
    size_t count = 4;
    *flags = (struct flags){0};
    for (int i = 0; i < OPTION_ROWS; i++) {
        flags->values[i].type = cJSON_Array;
        if (option_rows[i].flag)
            known[count++] =
                (struct option){option_rows[i].flag, required_argument, NULL, FIRST_ROW + i};
    }

    for (int found, index; (found = getopt_long(argc, argv, ":h", known, &index)) != -1;) {
        /* As when a variable in a script is empty. */
        if ((found == CONFIG || found >= FIRST_ROW) && text_starts_with(text_of(optarg), "--"))
            return FAIL(error, "--%s needs a value", known[index].name);
        if (!note_flag(flags, found, argv[optind - 1], error))
            return false;
    }
    return optind == argc || flags->command == COMMAND_HELP ||
           note_replay(flags, argc - optind, argv + optind, error);
}

static void print_row(FILE *stream, const char *flag, const char *argument, const char *help)
{
    fprintf(stream, "  --%s %-*s %s\n", flag, 22 - (int)strlen(flag), argument, help);
}

void flags_print_help(FILE *stream)
{
    fputs("Usage: ratelimitd [OPTION]...\n"
          "       ratelimitd replay [--config FILE] FILE\n\n"
          "Answers rate-limit checks over HTTP, JSON lines and the Redis protocol, or replays\n"
          "the events in FILE (- for standard input) without a server.\n\n",
          stream);
    print_row(stream, "config", "FILE", "policies and other settings; flags win over it");
    for (const struct option_row *row = option_rows; row < option_rows + OPTION_ROWS; row++) {
        if (row->flag)
            print_row(stream, row->flag, row->argument, row->help);
    }
    print_row(stream, "check-config", "", "load the configuration, report, and exit");
    print_row(stream, "help", "", "show this text");
    print_row(stream, "version", "", "show the version");
    fputs("\nTry it: curl -d '{\"user\":\"guest\"}' localhost:8429/v1/check\n", stream);
}
