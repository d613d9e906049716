#include "core/kinds/kinds.h"

extern const struct kind bucket_kind, quota_kind, window_kind, lease_kind;

const struct kind *const kinds[] = {&bucket_kind, &quota_kind, &window_kind, &lease_kind, NULL};
