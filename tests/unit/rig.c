#include "rig.h"

#include "store/memory.h"

#include <stdlib.h>
#include <sys/param.h>

static const struct seed seed = {{1, 2}};

static void require(bool condition)
{
    if (!condition)
        abort();
}

bool rig_configure(struct config *config, struct text text)
{
    struct flags flags = {.command = COMMAND_REPLAY, .config_path = "/nonexistent/test.json"};
    struct buffer copy = {0};
    struct error error;
    json_setup();
    buffer_put_text(&copy, text);
    bool loaded = config_load_text(config, &flags, &seed, &copy, &error);
    buffer_finish(&copy);
    return loaded;
}

void rig_init(struct rig *rig, const char *config_text)
{
    struct error error;
    *rig = (struct rig){0};
    clock_init(&rig->clock);
    require(rig_configure(&rig->config, text_of(config_text)));
    struct store_options options = {seed, 16, NULL, &rig->clock, &rig->counters};
    rig->api = (struct api){.settings = rig->config.settings,
                            .store = memory_store_create(&options, &error),
                            .clock = &rig->clock,
                            .counters = &rig->counters,
                            .worker_count = 1};
    require(rig->api.store && api_init(&rig->api) && api_prepare(&rig->api, rig->api.settings) &&
            loop_init(&rig->loop, TIMERS_COARSE));
    sessions_init(&rig->sessions, &rig->api, dialects);
}

void rig_finish(struct rig *rig)
{
    rig->api.store->destroy(rig->api.store);
    batch_free_spares(&rig->api);
    api_finish(&rig->api);
    config_finish(&rig->config);
    loop_finish(&rig->loop);
}

/* The input lies in memory of exactly its size, and moves each time, so that a sanitizer sees any
 * read past it or after it. */
static void take_turn(struct caller *caller)
{
    struct channel *channel = &caller->channel;
    size_t length = caller->input.length;
    char *input = malloc(MAX(length, 1));
    require(input);
    channel->input = memcpy(input, buffer_text(&caller->input).bytes, length);
    channel->input_length = length;
    do {
        caller->turn = caller->rig->sessions.protocol.serve(caller->session);
    } while (caller->turn == TURN_AGAIN);
    caller->input.length = 0;
    buffer_put_text(&caller->input, channel_input(channel));
    free(input);
}

static void resume(struct channel *channel)
{
    take_turn(CONTAINER_OF(channel, struct caller, channel));
}

void caller_open(struct caller *caller, struct rig *rig)
{
    *caller = (struct caller){
        .rig = rig,
        .channel = {.peer.on_unix_socket = true,
                    .loop = &rig->loop,
                    .resume = resume,
                    .output = &caller->output,
                    .now_us = rig->api.started_us},
    };
    caller->session = rig->sessions.protocol.open(&rig->sessions.protocol, &caller->channel);
    require(caller->session);
}

void caller_send(struct caller *caller, struct text bytes)
{
    buffer_put_text(&caller->input, bytes);
    if (caller->turn == TURN_READ)
        take_turn(caller);
}

void caller_wait(struct caller *caller)
{
    while (caller->channel.is_busy)
        event_base_loop(caller->rig->loop.base, EVLOOP_ONCE);
}

void caller_close(struct caller *caller)
{
    caller->rig->sessions.protocol.close(caller->session);
    buffer_finish(&caller->input);
    buffer_finish(&caller->output);
}

static void on_forgotten(struct task *task)
{
    task->run = NULL;
}

static void forget_buckets(struct rig *rig)
{
    struct task task = {.run = on_forgotten};
    struct store_scan scan = {.job.waker = {&rig->loop, &task}, .visitor = visit_to_forget};
    require(!rig->api.store->scan(rig->api.store, &scan));
    while (task.run)
        event_base_loop(rig->loop.base, EVLOOP_ONCE);
}

struct buffer rig_converse(struct rig *rig, struct text bytes, size_t first, size_t step)
{
    struct caller caller;
    caller_open(&caller, rig);
    for (size_t size = first; !caller.channel.input_ended; size = step) {
        struct text piece = {bytes.bytes, MIN(size, bytes.length)};
        caller.channel.input_ended = bytes.length == 0;
        bytes = text_after(bytes, piece.length);
        caller_send(&caller, piece);
        caller_wait(&caller);
    }
    struct buffer output = caller.output;
    caller.output = (struct buffer){0};
    caller_close(&caller);
    forget_buckets(rig);
    return output;
}
