#include "protocol/session.h"

#include <assert.h>
#include <stdlib.h>

/* For dialects. */

struct call *session_add_call(struct session *session, size_t frame_size)
{
    void *frame = frame_size ? arena_allocate(&session->batch->arena, frame_size) : NULL;
    struct call *call = frame || !frame_size ? batch_add_call(session->batch) : NULL;
    if (call && frame)
        call->frame = memset(frame, 0, frame_size);
    session->closing |= !call;
    return call;
}

bool session_reject(struct session *session, const struct error *error)
{
    struct call *call = session_add_call(session, 0);
    if (call)
        call_fail(session->batch, call, error);
    session->closing = true;
    return false;
}

bool session_authenticate(struct session *session, struct text token, struct error *error)
{
    const struct settings *settings = session->batch->settings;
    session->token = fingerprint_of(&settings->seed, token);
    session->role = access_role(&settings->access, &session->token);
    if (session->role == ROLE_NOBODY)
        return FAIL_AS(error, ERROR_UNAUTHORIZED, "that is neither the client nor the admin token");
    session->channel->trusted = true;
    return true;
}

bool session_find_line(struct session *session, struct text *line)
{
    struct text input = channel_input(session->channel);
    const char *newline =
        memchr(input.bytes + session->searched, '\n', input.length - session->searched);
    bool found = newline || session->channel->input_ended;
    session->searched = found ? 0 : input.length;
    *line = newline ? text_between(input.bytes, newline + 1) : input;
    return found;
}

/* Reading. */

/* NULL while the input is too short to tell. */
static const struct dialect *recognise(struct session *session)
{
    struct channel *channel = session->channel;
    while (channel->input_length > 0 && is_space(*channel->input))
        channel_consume(channel, 1);
    if (channel->input_length == 0)
        return NULL;
    for (const struct dialect *const *each = session->dialects; *each; each++) {
        if (memchr((*each)->first_bytes, *channel->input, strlen((*each)->first_bytes)))
            return *each;
    }

    struct text line;
    bool whole = session_find_line(session, &line);
    if (!whole && line.length < UNTRUSTED_BYTES)
        return NULL;
    session->searched = 0;
    for (const struct dialect *const *each = session->dialects; whole && *each; each++) {
        if ((*each)->recognises(line))
            return *each;
    }
    return session->dialects[0];
}

static bool choose_dialect(struct session *session)
{
    session->dialect = recognise(session);
    if (!session->dialect)
        return false;
    session->state = calloc(1, session->dialect->state_size);
    if (!session->state)
        return session_reject(session, &error_no_memory);
    if (session->channel->lacks_tls)
        return session_reject(
            session,
            &(struct error){ERROR_INVALID_REQUEST, "this port speaks TLS, and that is not TLS"});
    return true;
}

static void read_requests(struct session *session)
{
    session->has_more = false;
    if (!session->dialect && !choose_dialect(session))
        return;
    while (!session->closing && session->channel->input_length > 0) {
        /* A stranger gets one reply at a time, so that little can pile up unread. */
        session->has_more = batch_is_full(session->batch) ||
                            (!session->channel->trusted && session->batch->call_count > 0);
        if (session->has_more || !session->dialect->read(session))
            break;
    }
}

static bool may_read(const struct session *session)
{
    if (session->closing || !session->in_flight)
        return !session->closing;
    return session->channel->trusted && session->in_flight_count < session->dialect->max_batches;
}

/* Batches. */

static void on_batch_woken(struct task *task)
{
    struct batch *batch = CONTAINER_OF(task, struct batch, task);
    struct session *session = batch->owner;
    batch_run(batch);
    if (batch->phase == BATCH_DONE)
        session->channel->resume(session->channel);
}

static bool open_batch(struct session *session)
{
    struct channel *channel = session->channel;
    session->batch = batch_open(session->api, channel->worker, channel->loop, channel->now_us);
    if (!session->batch) {
        session->closing = true;
        return false;
    }
    session->batch->owner = session;
    session->batch->task.run = on_batch_woken;
    session->role = access_role(&session->batch->settings->access, &session->token);
    return true;
}

static void send_batch_off(struct session *session)
{
    if (session->batch->call_count > 0) {
        session->batch->next = session->in_flight;
        session->in_flight = session->batch;
        session->in_flight_count++;
    } else {
        batch_close(session->batch);
    }
    session->batch = NULL;
}

/* Starts the batch that was just read, and answers those that are done. */
static void advance_batches(struct session *session)
{
    for (struct batch **link = &session->in_flight, *batch; (batch = *link);) {
        if (batch->phase == BATCH_OPEN)
            batch_run(batch);
        if (batch->phase != BATCH_DONE) {
            batch_hold_settings(batch);
            link = &batch->next;
            continue;
        }
        for (const struct call *call = batch->calls; call; call = call->next)
            session->dialect->write(batch, call, session->channel->output);
        *link = batch->next;
        session->in_flight_count--;
        batch_close(batch);
    }
    session->channel->is_busy = session->in_flight != NULL;
}

/* For the network layer. */

static enum turn next_turn(const struct session *session)
{
    if (!may_read(session))
        return session->in_flight ? TURN_WAIT : TURN_CLOSE;
    return session->has_more ? TURN_AGAIN : TURN_READ;
}

/* A batch of many overlaps its own cache misses. One of a single request can only do so with those
 * of other connections. */
static bool gains_from_company(const struct session *session)
{
    const struct channel *channel = session->channel;
    const struct batch *batch = session->in_flight;
    return channel->others_are_ready && channel->input_length == 0 &&
           channel->output->length == 0 && batch && !batch->next && batch->phase == BATCH_OPEN &&
           batch->call_count == 1 && call_transaction(batch->calls)->count > 0 &&
           session->api->store->table;
}

static enum turn serve(void *argument)
{
    struct session *session = argument;
    if (session->in_flight)
        advance_batches(session);
    if (!may_read(session) || session->channel->input_length == 0) {
        session->has_more &= session->channel->input_length > 0;
        return next_turn(session);
    }
    if (!open_batch(session))
        return next_turn(session);
    read_requests(session);
    send_batch_off(session);
    if (gains_from_company(session)) {
        session->channel->is_busy = true;
        batch_hold_settings(session->in_flight);
        return TURN_SOON;
    }
    advance_batches(session);
    return next_turn(session);
}

static void prefetch(void *const *sessions, size_t count)
{
    uint64_t hashes[MAX_SOON];
    for (size_t i = 0; i < count; i++) {
        const struct session *session = sessions[i];
        hashes[i] = call_transaction(session->in_flight->calls)->steps->key.hash;
    }
    table_prefetch(((const struct session *)sessions[0])->api->store->table, hashes, count, 0);
}

static enum turn refuse(void *argument, const struct error *error)
{
    struct session *session = argument;
    if (!session->dialect)
        session->dialect = session->dialects[0];
    if (open_batch(session)) {
        session_reject(session, error);
        send_batch_off(session);
        advance_batches(session);
    }
    return next_turn(session);
}

static void *open_session(struct protocol *protocol, struct channel *channel)
{
    const struct sessions *sessions = CONTAINER_OF(protocol, struct sessions, protocol);
    struct session *session = malloc(sizeof(*session));
    if (session) {
        *session = (struct session){sessions->api, channel, sessions->dialects};
        channel->trusted = session->api->settings->access.auth != AUTH_TOKENS;
    }
    return session;
}

static void close_session(void *argument)
{
    struct session *session = argument;
    assert(!session->in_flight);
    if (session->state && session->dialect->finish)
        session->dialect->finish(session);
    free(session->state);
    free(session);
}

void sessions_init(struct sessions *sessions, struct api *api,
                   const struct dialect *const *dialects)
{
    *sessions =
        (struct sessions){{open_session, serve, prefetch, refuse, close_session}, api, dialects};
}
