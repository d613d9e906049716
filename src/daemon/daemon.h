/* Wires the parts together, and runs them until a signal says to stop. */
#pragma once

#include "config/options.h"

bool daemon_run(const struct flags *flags, struct error *error);
