#include "protocol/http/pages.h"

#include "protocol/http/metrics.h"

/* The build writes each file out as a list of its bytes. */
static const unsigned char openapi_json[] = {
#include "openapi.json.inc"
};
static const unsigned char status_html[] = {
#include "status.html.inc"
};
static const unsigned char status_js[] = {
#include "status.js.inc"
};
static const unsigned char status_css[] = {
#include "status.css.inc"
};

#define CONTENT(array) .content = {(const char *)(array), sizeof(array)}
#define HEALTHY .content = {"{\"ok\":true}", sizeof("{\"ok\":true}") - 1}

const struct page pages[] = {
    {"/healthz", "application/json", HEALTHY},
    {"/readyz", "application/json", HEALTHY, .needs_store = true},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", .role = ROLE_CLIENT},
    {"/openapi.json", "application/json", CONTENT(openapi_json)},
    {"/", "text/html; charset=utf-8", CONTENT(status_html)},
    {"/status.js", "text/javascript; charset=utf-8", CONTENT(status_js)},
    {"/status.css", "text/css; charset=utf-8", CONTENT(status_css)},
};

const size_t page_count = LENGTH_OF(pages);

const struct page *page_at(struct text path)
{
    for (size_t i = 0; i < page_count; i++) {
        if (text_is(path, pages[i].path))
            return &pages[i];
    }
    return NULL;
}

bool page_decode(const struct page *page, struct batch *batch, struct call *call,
                 struct error *error)
{
    struct store *store = batch->api->store;
    bool needs_store = page->needs_store && !batch->settings->serves_without_store;
    const char *trouble = needs_store ? store->trouble(store) : NULL;
    if (trouble)
        return FAIL_AS(error, ERROR_STORE_UNAVAILABLE, "%s", trouble);
    batch->takes_no_more = true; /* a batch full of these would be a lot of output at once */
    if (page->content.bytes)
        return call_reply_with(batch, call, page->content, error);
    call->encode = metrics_encode;
    return true;
}
