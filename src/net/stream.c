#include "net/stream.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The C library's recv and send are cancellation points, at the price of two atomic operations. */

ssize_t stream_read(struct stream *stream, void *bytes, size_t size)
{
    if (stream->tls)
        return tls_read(stream->tls, bytes, size);
    ssize_t count = syscall(SYS_recvfrom, stream->descriptor, bytes, size, 0, NULL, NULL);
    if (count >= 0)
        return count > 0 ? count : IO_ENDED;
    return errno == EAGAIN ? IO_WANTS_READ : IO_FAILED;
}

ssize_t stream_write(struct stream *stream, const void *bytes, size_t size)
{
    if (stream->tls)
        return tls_write(stream->tls, bytes, size);
    ssize_t count = syscall(SYS_sendto, stream->descriptor, bytes, size, MSG_NOSIGNAL, NULL, 0);
    if (count >= 0)
        return count;
    return errno == EAGAIN ? IO_WANTS_WRITE : IO_FAILED;
}

bool stream_drop_tls_if_clear(struct stream *stream)
{
    char first;
    if (!stream->tls || recv(stream->descriptor, &first, 1, MSG_PEEK) != 1 ||
        first == TLS_HANDSHAKE_BYTE)
        return false;
    tls_session_destroy(stream->tls);
    stream->tls = NULL;
    return true;
}

bool stream_has_unread(const struct stream *stream)
{
    return stream->tls && tls_has_unread(stream->tls);
}

bool stream_is_in_handshake(const struct stream *stream)
{
    return stream->tls && tls_is_in_handshake(stream->tls);
}

void stream_end_output(struct stream *stream)
{
    tls_session_destroy(stream->tls);
    stream->tls = NULL;
    shutdown(stream->descriptor, SHUT_WR);
}

void stream_close(struct stream *stream)
{
    tls_session_destroy(stream->tls);
    if (stream->descriptor >= 0)
        close(stream->descriptor);
    *stream = (struct stream){.descriptor = -1};
}
