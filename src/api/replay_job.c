#include "api/replay_job.h"

#include "api/replay.h"
#include "base/pool.h"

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
    if (!replay_run(job->request.text, batch->settings, job->request.needs_op, &job->reply,
                    &error)) {
        buffer_finish(&job->reply);
        call_fail(batch, job->call, &error);
    }
    wake(batch->waker);
}

static bool start(struct batch *batch, struct call *call)
{
    struct replay_job *job = call->data;
    if (pool_submit(batch->api->replayers, &job->task))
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

bool decode_replay(struct batch *batch, struct call *call, struct replay_request request,
                   struct error *error)
{
    if (!request.text_stays)
        request.text.bytes = arena_copy(&batch->arena, request.text);
    struct replay_job *job = arena_allocate(&batch->arena, sizeof(*job));
    if (!job || !request.text.bytes)
        return FAIL_NO_MEMORY(error);
    *job = (struct replay_job){.task.run = run, .batch = batch, .call = call, .request = request};
    call->data = job;
    call->start = start;
    call->encode = encode;
    batch->closed = true;
    return true;
}
