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
        "POST /v1/check HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        "5\r\n{\"use\r\n7\r\nr\":\"u\"}\r\n0\r\n\r\n"
        "POST /v1/replay HTTP/1.1\r\nContent-Length: 39\r\n\r\n"
        "{\"policy\":\"default\",\"events\":[[1,0,1]]}"
        "POST /absent HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}"
        "GET /v1/gate/g/\xC3\xA9 HTTP/1.1\r\nX-Forwarded-For: ::1\r\n\r\n"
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
    struct store_submission *held[2];
    size_t count;
};

static bool hold_back(struct store *store, struct store_submission *submission)
{
    struct late_store *late = CONTAINER_OF(store, struct late_store, store);
    late->held[late->count++] = submission;
    return false;
}

static void finish_newest(struct late_store *late)
{
    struct store_submission *submission = late->held[--late->count];
    late->real->submit(late->real, submission);
    wake(submission->job.waker);
    event_base_loop(submission->job.waker.loop->base, EVLOOP_ONCE);
}

static void assert_output(struct caller *caller, const char *expected)
{
    buffer_append(&caller->output, "", 1);
    assert_string_equal(caller->output.bytes, expected);
}

TEST(replies_keep_their_order_when_the_store_finishes_late_and_out_of_order)
{
    struct rig rig;
    struct caller first;
    struct caller second;
    rig_init(&rig, config);
    struct late_store late = {.store = {.submit = hold_back}, .real = rig.api.store};
    rig.api.store = &late.store;
    caller_open(&first, &rig);
    caller_open(&second, &rig);

    caller_send(&first, text_of("CL.THROTTLE k 8 1 1\r\nPING\r\n"));
    caller_send(&first, text_of("ECHO later\r\nDEL k\r\n"));
    caller_send(&second, text_of("CL.THROTTLE k 8 1 1 3\r\n"));
    finish_newest(&late);
    assert_output(&second, "*5\r\n:0\r\n:9\r\n:6\r\n:-1\r\n:3\r\n");
    assert_int_equal(first.output.length, 0);
    finish_newest(&late);
    caller_send(&first, text_of(""));
    finish_newest(&late);
    assert_output(&first, "*5\r\n:0\r\n:9\r\n:5\r\n:-1\r\n:4\r\n+PONG\r\n$5\r\nlater\r\n:1\r\n");

    caller_close(&first);
    caller_close(&second);
    rig.api.store = late.real;
    rig_finish(&rig);
}

int run_session_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(http_may_be_split_at_any_byte),
        cmocka_unit_test(lines_may_be_split_at_any_byte),
        cmocka_unit_test(the_redis_protocol_may_be_split_at_any_byte),
        cmocka_unit_test(replies_keep_their_order_when_the_store_finishes_late_and_out_of_order),
    };
    return cmocka_run_group_tests_name("session", tests, NULL, NULL);
}
