#include "core/kinds/kinds.h"

extern const struct kind bucket_kind;

const struct kind *const kinds[] = {&bucket_kind, NULL};
