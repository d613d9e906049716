#include "protocol/dialects.h"

extern const struct dialect http_dialect, resp_dialect, lines_dialect;

/* HTTP comes first, so that anything that a browser can be made to send meets its checks on Origin
 * and Host. Lines come last, and take whatever is left. */
const struct dialect *const dialects[] = {&http_dialect, &resp_dialect, &lines_dialect, NULL};
