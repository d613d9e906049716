/* The real server, with bounds short enough to wait for. */
#include "net/server.h"
#include "rig.h"
#include "unit.h"

#include <unistd.h>

#define SHORT_US 40000
#define LONG_US (1000 * RL_SECOND)

/* Sends the request, and checks what has come back when the server hangs up. */
static void assert_hangs_up(struct net_bounds bounds, const char *request, const char *reply)
{
    struct rig rig;
    struct error error;
    struct address address;
    struct listener listener;
    rig_init(&rig, "{}");
    assert_true(address_parse(text_of("127.0.0.1:0"), &address, &error));
    assert_true(listener_open(&listener, &address, &error));
    struct server_options options = {
        {&rig.sessions.protocol, bounds, &rig.clock, &rig.counters}, 1, &listener, 1, NULL};
    struct server *server = server_create(&options, &error);

    struct buffer received = {0};
    int client = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(client, &listener.address.socket.any, listener.address.length), 0);
    assert_int_equal(write(client, request, strlen(request)), strlen(request));
    assert_true(buffer_read_descriptor(&received, client, SIZE_MAX));
    assert_non_null(memmem(received.bytes, received.length, reply, strlen(reply)));

    close(client);
    buffer_finish(&received);
    server_destroy(server);
    listener_close(&listener);
    rig_finish(&rig);
}

TEST(an_idle_connection_is_closed)
{
    assert_hangs_up((struct net_bounds){SHORT_US, LONG_US, SHORT_US, 1 << 20}, "PING\r\n", "+PONG");
}

TEST(an_unfinished_request_is_told_so_in_its_own_protocol)
{
    struct net_bounds bounds = {SHORT_US, LONG_US, LONG_US, 1 << 20};
    assert_hangs_up(bounds, "GET / HTTP/1.1\r\n", "HTTP/1.1 408");
    assert_hangs_up(bounds, "{\"user\":", "{\"error\":{\"code\":\"request_timeout\"");
    assert_hangs_up(bounds, "*1\r\n", "-ERR the request was not complete");
}

TEST(a_replay_gets_the_longer_time)
{
    assert_hangs_up((struct net_bounds){SHORT_US, 200000, LONG_US, 1 << 20},
                    "POST /v1/replay HTTP/1.1\r\nHost:\r\nContent-Length: 9\r\n\r\n",
                    "within 0.2 seconds");
}

int run_deadline_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_idle_connection_is_closed),
        cmocka_unit_test(an_unfinished_request_is_told_so_in_its_own_protocol),
        cmocka_unit_test(a_replay_gets_the_longer_time),
    };
    return cmocka_run_group_tests_name("deadlines", tests, NULL, NULL);
}
