/* A URL's query as the JSON object that a POST would bring. */
#pragma once

#include "base/json.h"

const cJSON *query_parse(struct arena *arena, struct text query, struct error *error);
