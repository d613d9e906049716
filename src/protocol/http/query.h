/* A URL's query as the fields that a POST would bring. */
#pragma once

#include "json/fields.h"

bool query_read(struct fields *fields, struct text query, struct arena *arena, struct error *error);
