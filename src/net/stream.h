/* A connected, non-blocking socket, plain or under TLS. */
#pragma once

#include "net/tls.h"

struct stream {
    int descriptor;
    struct tls_session *tls; /* NULL when plain */
};

/* These return a count of bytes, or an io_outcome. */
ssize_t stream_read(struct stream *stream, void *bytes, size_t size);
ssize_t stream_write(struct stream *stream, const void *bytes, size_t size);

/* Before a server's first read: makes it plain, and returns true, if the caller starts no TLS. */
bool stream_drop_tls_if_clear(struct stream *stream);
/* Whether a read may give bytes although the socket has none. */
bool stream_has_unread(const struct stream *stream);
bool stream_is_in_handshake(const struct stream *stream);
/* Afterwards, reads give the peer's bytes undeciphered: they are only good for discarding. */
void stream_end_output(struct stream *stream);
void stream_close(struct stream *stream);
