/* What HTTP serves besides operations: health, metrics, and the files in pages/. */
#pragma once

#include "api/batch.h"

struct page {
    const char *path;
    const char *content_type;
    struct text content; /* none for the metrics, which are written afresh */
    enum role role;
    bool needs_store;
};

extern const struct page pages[];
extern const size_t page_count;

const struct page *page_at(struct text path);
bool page_decode(const struct page *page, struct batch *batch, struct call *call,
                 struct error *error);
