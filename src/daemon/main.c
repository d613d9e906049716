#include "base/log.h"
#include "config/load.h"
#include "daemon/daemon.h"
#include "replay/replay.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#define EXIT_USAGE 2

static bool check_config(const struct config *config, struct error *error)
{
    for (size_t i = 0; i < config->address_count; i++) {
        if (!config_allows(config, &config->addresses[i], error))
            return false;
    }
    puts("the configuration is valid");
    return true;
}

static bool replay_file(const struct config *config, const char *path, struct error *error)
{
    struct buffer request = {0};
    struct buffer reply = {0};
    bool from_input = strcmp(path, "-") == 0;
    bool done = (from_input ? buffer_read_descriptor(&request, STDIN_FILENO, SIZE_MAX)
                            : buffer_read_file(&request, path, SIZE_MAX)) ||
                FAIL(error, "cannot read it: %s", strerror(errno));
    done = done && replay_run(&(struct replay_request){buffer_text(&request)}, config->settings,
                              &reply, error);
    if (done) {
        fwrite(reply.bytes, 1, reply.length, stdout);
        putchar('\n');
    }
    buffer_finish(&request);
    buffer_finish(&reply);
    return done || FAIL_IN(error, "%s: ", from_input ? "standard input" : path);
}

static bool run_without_server(const struct flags *flags, struct error *error)
{
    struct seed seed;
    struct config config;
    seed_init(&seed);
    bool done = config_load(&config, flags, &seed, error) &&
                (flags->command == COMMAND_REPLAY ? replay_file(&config, flags->replay_path, error)
                                                  : check_config(&config, error));
    config_finish(&config);
    return done;
}

static bool run(const struct flags *flags, struct error *error)
{
    if (sodium_init() < 0)
        return FAIL(error, "cannot start libsodium");
    json_setup();

    if (flags->command == COMMAND_SERVE)
        return daemon_run(flags, error);
    if (flags->command == COMMAND_HELP)
        flags_print_help(stdout);
    else if (flags->command == COMMAND_VERSION)
        puts("ratelimitd " VERSION);
    else if (!run_without_server(flags, error))
        return false;
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           FAIL(error, "cannot write the output: %s", strerror(errno));
}

int main(int argc, char **argv)
{
    struct flags flags;
    struct error error;
    int status = EXIT_USAGE;
    if (flags_parse(&flags, argc, argv, &error))
        status = run(&flags, &error) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (status != EXIT_SUCCESS)
        log_line(LOG_ERR, "%s%s", error.message, status == EXIT_USAGE ? "; see --help" : "");
    arena_finish(&flags.arena);
    return status;
}
