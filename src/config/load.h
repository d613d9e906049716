/* Reading the configuration: flags over a file over defaults, checked as a whole. */
#pragma once

#include "config/config.h"
#include "config/options.h"

/* Finish the configuration even on failure. */
bool config_load(struct config *config, const struct flags *flags, const struct seed *seed,
                 struct error *error);
/* The same, with the text of the file that the flags name. Its comments are blanked in place. */
bool config_load_text(struct config *config, const struct flags *flags, const struct seed *seed,
                      struct buffer *text, struct error *error);
