/* IP addresses and networks. IPv4 is held in its IPv4-mapped form, so there is only one kind. */
#pragma once

#include "base/buffer.h"

#include <netinet/in.h>

struct network {
    struct in6_addr address;
    unsigned prefix_bits;
};

struct networks {
    const struct network *items;
    size_t count;
};

bool ip_parse(struct text text, struct in6_addr *address);
/* Also takes "192.0.2.1:5000" and "[2001:db8::1]:5000", and drops the port. */
bool ip_parse_endpoint(struct text text, struct in6_addr *address);
struct in6_addr ip_of_socket(const struct sockaddr *socket_address);
bool ip_is_loopback(const struct in6_addr *address);
/* IPv4 as it is, and IPv6 as its /64, since one subscriber has all of those addresses. */
void ip_put_subscriber(struct buffer *out, const struct in6_addr *address);

/* Splits "host:port" or "[host]:port". The port may be absent, and is then empty. */
bool split_host_port(struct text text, struct text *host, struct text *port);

/* "192.0.2.0/24", or a single address. */
bool network_parse(struct text text, struct network *network);
bool networks_contain(struct networks networks, const struct in6_addr *address);
