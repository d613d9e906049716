#include "api/request.h"
#include "rig.h"
#include "unit.h"

static const char config[] = "{\"gates\":{\"g\":{\"limits\":[{\"key\":\"address\"}]}}}";

static size_t count_of(const struct buffer *output, const char *word)
{
    size_t count = 0;
    for (size_t i = 0; i < output->length; i++)
        count += text_starts_with(text_after(buffer_text(output), i), word);
    return count;
}

static void assert_same_however_split(const char *conversation, const char *word, size_t count)
{
    struct rig rig;
    rig_init(&rig, config);
    struct text bytes = text_of(conversation);
    struct buffer whole = rig_converse(&rig, bytes, SIZE_MAX, SIZE_MAX);
    assert_int_equal(count_of(&whole, word), count);
    for (size_t at = 0; at < bytes.length; at++) {
        struct buffer split =
            at ? rig_converse(&rig, bytes, at, SIZE_MAX) : rig_converse(&rig, bytes, 1, 1);
        if (split.length != whole.length || memcmp(split.bytes, whole.bytes, whole.length) != 0)
            fail_msg("split at byte %zu:\n%.*s", at, (int)split.length, split.bytes);
        buffer_finish(&split);
    }
    buffer_finish(&whole);
    rig_finish(&rig);
}

TEST(http_may_be_split_at_any_byte)
{
    assert_same_however_split(
        "POST /v1/check HTTP/1.1\r\nHost: localhost\r\nContent-Length: 12\r\n\r\n{\"user\":\"u\"}"
        "POST /v1/check HTTP/1.1\r\nHost:\r\nTransfer-Encoding: chunked\r\n\r\n"
        "5\r\n{\"use\r\n7\r\nr\":\"u\"}\r\n0\r\n\r\n"
        "POST /v1/replay HTTP/1.1\r\nHost:\r\nContent-Length: 39\r\n\r\n"
        "{\"policy\":\"default\",\"events\":[[1,0,1]]}"
        "POST /absent HTTP/1.1\r\nHost:\r\nContent-Length: 2\r\n\r\n{}"
        "GET /v1/gate/g/\xC3\xA9 HTTP/1.1\r\nHost:\r\nX-Forwarded-For: ::1\r\n\r\n"
        "GET /v1/peek?user=u HTTP/1.0\r\n\r\n",
        "200 OK", 5);
}

TEST(lines_may_be_split_at_any_byte)
{
    assert_same_however_split("\xEF\xBB\xBF{\"user\":\"Zo\xC3\xAB\"}\r\n\n{bad\n[{\"user\":1}]\n"
                              "{\"op\":\"replay\",\"policy\":\"default\",\"events\":[[1,0,1]]}\n"
                              "{\"op\":\"reset\",\"policy\":\"default\"}\n{\"user\":1}",
                              ":true", 3);
}

TEST(the_redis_protocol_may_be_split_at_any_byte)
{
    assert_same_however_split("PING\r\n*5\r\n$11\r\nCL.THROTTLE\r\n$2\r\n\r\n\r\n$1\r\n2\r\n"
                              "$1\r\n1\r\n$1\r\n4\r\nMULTI\r\ncl.throttle k 2 1 4\r\nEXEC\r\n"
                              "*2\r\n$3\r\nDEL\r\n$1\r\nk\r\n",
                              "*5\r\n:0\r\n:3\r\n:2\r\n", 2);
}

/* Holds submissions back until the test lets the real store have them. */
struct late_store {
    struct store store;
    struct store *real;
    struct store_submission *held[8];
    size_t count;
};

static bool hold_back(struct store *store, struct store_submission *submission)
{
    struct late_store *late = CONTAINER_OF(store, struct late_store, store);
    late->held[late->count++] = submission;
    return false;
}

static void finish(struct late_store *late, size_t index)
{
    struct store_submission *submission = late->held[index];
    late->real->submit(late->real, submission);
    wake(submission->job.waker);
    event_base_loop(submission->job.waker.loop->base, EVLOOP_ONCE);
}

static void assert_output(struct caller *caller, const char *expected)
{
    buffer_append(&caller->output, "", 1);
    assert_string_equal(caller->output.bytes, expected);
    caller->output.length = 0;
}

struct late_rig {
    struct rig rig;
    struct late_store late;
    struct caller caller;
};

static void late_rig_init(struct late_rig *test, const struct dialect *const *spoken)
{
    rig_init(&test->rig, config);
    test->rig.sessions.dialects = spoken;
    test->late = (struct late_store){.store = {.submit = hold_back}, .real = test->rig.api.store};
    test->rig.api.store = &test->late.store;
    caller_open(&test->caller, &test->rig);
}

static void late_rig_finish(struct late_rig *test)
{
    caller_close(&test->caller);
    test->rig.api.store = test->late.real;
    rig_finish(&test->rig);
}

TEST(what_comes_while_a_batch_waits_is_answered_after_it)
{
    struct late_rig test;
    late_rig_init(&test, dialects);
    caller_send(&test.caller, text_of("CL.THROTTLE k 8 1 1\r\nPING\r\n"));
    caller_send(&test.caller, text_of("ECHO later\r\nDEL k\r\n"));
    assert_output(&test.caller, "");
    finish(&test.late, 0);
    assert_output(&test.caller, "*5\r\n:0\r\n:9\r\n:8\r\n:-1\r\n:1\r\n+PONG\r\n");
    finish(&test.late, 1);
    assert_output(&test.caller, "$5\r\nlater\r\n:1\r\n");
    late_rig_finish(&test);
}

/* A dialect that multiplexes, made of nothing but the interface. Each byte is a request: a dot is
 * answered at once, and any other checks the user of that name. The reply is the same byte. */
static bool read_byte(struct session *session)
{
    struct call *call = session_add_call(session, 1);
    char *name = call->frame;
    *name = *session->channel->input;
    channel_consume(session->channel, 1);
    struct request_item item = {session->batch->settings->default_policy, {name, 1}, 1};
    struct error error;
    return *name == '.' ||
           call_ask(session->batch, call, &(struct request){ACTION_CHECK, &item, 1}, &error);
}

static void write_byte(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    assert_true(!call_is_check(call) || call_outcome(call)->allowed);
    buffer_append(out, call->frame, 1);
}

TEST(a_dialect_may_have_several_batches_in_flight)
{
    static const struct dialect bytes = {.first_bytes = "a",
                                         .state_size = 1,
                                         .max_batches = 3,
                                         .read = read_byte,
                                         .write = write_byte};
    struct late_rig test;
    static const struct dialect *const spoken[] = {&bytes, NULL};
    late_rig_init(&test, spoken);
    caller_send(&test.caller, text_of("a"));
    caller_send(&test.caller, text_of("b"));
    caller_send(&test.caller, text_of("."));
    assert_output(&test.caller, ".");
    caller_send(&test.caller, text_of("c"));
    caller_send(&test.caller, text_of("."));
    assert_output(&test.caller, "");
    finish(&test.late, 1);
    assert_output(&test.caller, "b.");
    finish(&test.late, 2);
    assert_output(&test.caller, "c");
    finish(&test.late, 0);
    assert_output(&test.caller, "a");
    late_rig_finish(&test);
}

int run_session_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(http_may_be_split_at_any_byte),
        cmocka_unit_test(lines_may_be_split_at_any_byte),
        cmocka_unit_test(the_redis_protocol_may_be_split_at_any_byte),
        cmocka_unit_test(what_comes_while_a_batch_waits_is_answered_after_it),
        cmocka_unit_test(a_dialect_may_have_several_batches_in_flight),
    };
    return cmocka_run_group_tests_name("session", tests, NULL, NULL);
}
