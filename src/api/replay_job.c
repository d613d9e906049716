#include "api/replay_job.h"

#include "base/pool.h"
#include "replay/replay.h"

/* Larger ones take turns, which bounds their memory and keeps the small ones from waiting. */
#define SMALL_REPLAY_BYTES ((size_t)8 << 20)
#define SMALL_TABLE_BYTES ((size_t)64 << 20)
#define LARGE_TABLE_BYTES ((size_t)320 << 20)

struct replay_job {
    struct task task;
    struct batch *batch;
    struct call *call;
    struct replay_request request;
    struct buffer reply;
};

static void run(struct task *task)
{
    struct replay_job *job = CONTAINER_OF(task, struct replay_job, task);
    struct batch *batch = job->batch;
    struct error error;
    if (!replay_run(&job->request, batch->settings, &job->reply, &error)) {
        buffer_finish(&job->reply);
        call_fail(batch, job->call, &error);
    }
    wake(batch->waker);
}

static bool start(struct batch *batch, struct call *call)
{
    struct replay_job *job = call->data;
    bool is_small = job->request.text.length <= SMALL_REPLAY_BYTES;
    job->request.max_table_bytes = is_small ? SMALL_TABLE_BYTES : LARGE_TABLE_BYTES;
    if (pool_submit(is_small ? batch->api->small_replays : batch->api->large_replays, &job->task))
        return false;
    call_fail(batch, call,
              &(struct error){ERROR_OVERLOADED, "too many replays are waiting; try again shortly"});
    return true;
}

/* Every call is encoded once, even if its connection has gone, so this is where the reply ends. */
static void encode(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    struct replay_job *job = call->data;
    buffer_absorb(out, &job->reply);
}

bool decode_replay(struct batch *batch, struct call *call, struct text text, bool text_stays,
                   bool needs_op, struct error *error)
{
    if (!text_stays)
        text.bytes = arena_copy(&batch->arena, text);
    struct replay_job *job = arena_allocate(&batch->arena, sizeof(*job));
    if (!job || !text.bytes)
        return FAIL_NO_MEMORY(error);
    *job = (struct replay_job){{.run = run}, batch, call, .request = {text, needs_op}};
    call->data = job;
    call->start = start;
    call->encode = encode;
    batch->takes_no_more = true;
    return true;
}
