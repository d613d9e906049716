#include "base/ip.h"

#include "base/decimal.h"

#include <arpa/inet.h>

#define IPV4_OFFSET 12

static const struct in6_addr ipv4_mapped = {.s6_addr = {[10] = 0xFF, [11] = 0xFF}};

bool ip_parse(struct text text, struct in6_addr *address)
{
    char string[INET6_ADDRSTRLEN];
    if (text.length >= sizeof(string))
        return false;
    memcpy(string, text.bytes, text.length);
    string[text.length] = '\0';
    *address = ipv4_mapped;
    return inet_pton(AF_INET, string, &address->s6_addr[IPV4_OFFSET]) == 1 ||
           inet_pton(AF_INET6, string, address) == 1;
}

bool split_host_port(struct text text, struct text *host, struct text *port)
{
    if (text_skip_prefix(&text, "[")) {
        size_t length = text.length;
        *host = text_split(&text, ']');
        if (host->length == length || (text.length > 0 && !text_skip_prefix(&text, ":")))
            return false;
    } else {
        *host = text_split(&text, ':');
    }
    int64_t number;
    *port = text;
    return host->length > 0 && (text.length == 0 || decimal_parse_integer(text, 0, 65535, &number));
}

bool ip_parse_endpoint(struct text text, struct in6_addr *address)
{
    struct text host;
    struct text port;
    return ip_parse(text, address) ||
           (split_host_port(text, &host, &port) && ip_parse(host, address));
}

struct in6_addr ip_of_socket(const struct sockaddr *socket_address)
{
    if (socket_address->sa_family == AF_INET6)
        return ((const struct sockaddr_in6 *)socket_address)->sin6_addr;
    struct in6_addr address = ipv4_mapped;
    if (socket_address->sa_family == AF_INET)
        address.s6_addr32[3] = ((const struct sockaddr_in *)socket_address)->sin_addr.s_addr;
    return address;
}

bool ip_is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[IPV4_OFFSET] == 127);
}

void ip_put_subscriber(struct buffer *out, const struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address)) {
        /* inet_ntop would go through sprintf, on every gate check. */
        for (size_t i = IPV4_OFFSET; i < sizeof(address->s6_addr); i++) {
            if (i > IPV4_OFFSET)
                buffer_put(out, ".");
            buffer_put_integer(out, address->s6_addr[i]);
        }
        return;
    }
    struct in6_addr prefix = {.s6_addr32 = {address->s6_addr32[0], address->s6_addr32[1]}};
    char string[INET6_ADDRSTRLEN];
    buffer_put(out, inet_ntop(AF_INET6, &prefix, string, sizeof(string)));
    buffer_put(out, "/64");
}

bool network_parse(struct text text, struct network *network)
{
    size_t length = text.length;
    struct text address = text_split(&text, '/');
    int64_t max_bits = memchr(address.bytes, ':', address.length) ? 128 : 32;
    int64_t bits = max_bits;
    if (!ip_parse(address, &network->address) ||
        (address.length < length && !decimal_parse_integer(text, 0, max_bits, &bits)))
        return false;
    network->prefix_bits = (unsigned)(bits + 128 - max_bits);
    return true;
}

bool networks_contain(struct networks networks, const struct in6_addr *address)
{
    for (size_t i = 0; i < networks.count; i++) {
        const uint8_t *prefix = networks.items[i].address.s6_addr;
        unsigned bytes = networks.items[i].prefix_bits / 8;
        unsigned bits = networks.items[i].prefix_bits % 8;
        if (memcmp(prefix, address->s6_addr, bytes) == 0 &&
            (bits == 0 || (prefix[bytes] ^ address->s6_addr[bytes]) >> (8 - bits) == 0))
            return true;
    }
    return false;
}
