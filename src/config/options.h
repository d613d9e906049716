/* The one table of settings, which drives the flags, the file and --help. */
#pragma once

#include "json/read.h"

#include <stdio.h>

struct loader;

struct option_row {
    const char *key;  /* in the file, or NULL */
    const char *flag; /* or NULL */
    const char *argument;
    const char *help;
    bool (*read)(struct loader *loader, const cJSON *value, const char *name);
};

#define OPTION_ROWS 16
extern const struct option_row option_rows[OPTION_ROWS];

enum command {
    COMMAND_SERVE,
    COMMAND_CHECK_CONFIG,
    COMMAND_REPLAY,
    COMMAND_HELP,
    COMMAND_VERSION,
};

struct flags {
    enum command command;
    const char *config_path;
    const char *replay_path;
    cJSON values[OPTION_ROWS]; /* by row: an array of what its flag was given */
    struct arena arena;
};

/* Finish its arena even on failure. */
bool flags_parse(struct flags *flags, int argc, char **argv, struct error *error);
void flags_print_help(FILE *stream);
