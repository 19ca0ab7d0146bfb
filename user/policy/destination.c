#include "policy/destination.h"

#include "base/failure.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define IPV4_MAPPED_BITS 96
#define LONGEST_HOST_NAME 253
#define FORMS "write it like 10.0.0.9:3306, 10.0.0.0/8, [::1]:6379, db.internal:3306 or :443"

static struct in6_addr map_ipv4(struct in_addr address)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), address.s_addr}};
}

static int parse_ports(char *text, struct destination *destination)
{
    const char *first = strsep(&text, "-"), *last = text ? text : first;
    long low, high;

    if (!text_to_number(first, 1, UINT16_MAX, &low) || !text_to_number(last, 1, UINT16_MAX, &high))
        return fail(-EINVAL, "a port is a number from 1 to 65535, or a range such as 8000-8100");
    if (low > high)
        return fail(-EINVAL, "the range runs backwards; write %ld-%ld", high, low);
    destination->first_port = low;
    destination->last_port = high;
    return 0;
}

static bool is_host_name(const char *text)
{
    const char *dot = strrchr(text, '.');
    const char *last_label = dot && dot[1] ? dot + 1 : text;

    /* The resolver would take a mistyped address such as 10.0.9 for some other address. */
    if (!last_label[strspn(last_label, DIGITS ".")] || strlen(text) > LONGEST_HOST_NAME ||
        !isalnum((unsigned char)*text) || strstr(text, ".."))
        return false;
    for (; *text; text++) {
        if (!isalnum((unsigned char)*text) && !strchr("-_.", *text))
            return false;
    }
    return true;
}

static int parse_host(char *text, const char *prefix_text, struct destination *destination)
{
    struct network network = {0};
    struct in_addr ipv4;
    long implied = 0, prefix = 0;

    if (inet_pton(AF_INET, text, &ipv4) == 1) {
        network.address = map_ipv4(ipv4);
        implied = IPV4_MAPPED_BITS;
    } else if (inet_pton(AF_INET6, text, &network.address) == 1) {
        implied = 0;
    } else if (!prefix_text && is_host_name(text)) {
        for (char *letter = text; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        destination->host_name = must(strdup(text));
        destination->host_hash = (uint32_t)hash_bytes(0, text, strlen(text)) | 1;
        destination->lookup = LOOKUP_AWAITED;
        return 0;
    } else if (!prefix_text && (!*text || !strcmp(text, "*")) && destination->first_port) {
        list_append(&destination->networks, network);
        return 0;
    } else if (*text && !text[strspn(text, DIGITS)] && !destination->first_port && !prefix_text) {
        return fail(-EINVAL, "a port needs its colon; write :%s", text);
    } else {
        return fail(-EINVAL, FORMS);
    }
    prefix = ADDRESS_BITS - implied;
    if (prefix_text && !text_to_number(prefix_text, 0, ADDRESS_BITS - implied, &prefix))
        return fail(-EINVAL, "the prefix length is a number from 0 to %ld", ADDRESS_BITS - implied);
    network.prefix = implied + prefix;
    list_append(&destination->networks, network);
    return 0;
}

static int parse_parts(char *host, struct destination *destination)
{
    char *ports = NULL, *prefix = NULL;

    if (strstr(host, "://"))
        return fail(-EINVAL, "leave out the scheme and path; " FORMS);
    if (*host == '[') {
        char *rest = ++host;

        strsep(&rest, "]");
        if (!rest || !strchr(host, ':') || (*rest && *rest != ':' && *rest != '/'))
            return fail(-EINVAL, FORMS);
        ports = rest;
        rest = strsep(&ports, ":");
        if (*rest == '/' && !strchr(host, '/'))
            prefix = rest + 1;
        else if (*rest)
            return fail(-EINVAL, FORMS);
    } else {
        /* In a bare IPv6 address only a colon after the prefix length can start the port. */
        const bool is_ipv6 = strchr(host, ':') != strrchr(host, ':');

        ports = is_ipv6 ? strchr(host, '/') : host;
        strsep(&ports, ":");
    }
    if (!prefix) {
        prefix = host;
        strsep(&prefix, "/");
    }

    const int error = ports ? parse_ports(ports, destination) : 0;

    return error ? error : parse_host(host, prefix, destination);
}

int destination_parse(const char *text, struct destination *destination)
{
    SCOPED_MEMORY char *scratch = must(strdup(text + strspn(text, " \t")));
    struct destination parsed = {0};

    for (size_t length = strlen(scratch); length && isspace((unsigned char)scratch[length - 1]);)
        scratch[--length] = '\0';

    SCOPED_MEMORY char *trimmed = must(strdup(scratch));
    const int error = parse_parts(scratch, &parsed);

    if (error)
        return fail(error, "'%s' is not a destination: %s", text, failure_text());
    parsed.text = TAKE(trimmed);
    *destination = parsed;
    return 0;
}

char *destination_doubt(const char *text)
{
    const char *colon = strrchr(text, ':');
    SCOPED_MEMORY char *before = colon ? must(strndup(text, colon - text)) : NULL;
    struct in6_addr address;
    long port;

    if (!colon || !text_to_number(colon + 1, 20, UINT16_MAX, &port) ||
        inet_pton(AF_INET6, before, &address) != 1 || inet_pton(AF_INET6, text, &address) != 1)
        return NULL;
    return text_format("'%s' is read as an address with no port; write [%s]:%ld, or [%s]", text,
                       before, port, text);
}

static int by_address(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct in6_addr));
}

network_list networks_from_answer(const struct addrinfo *answers)
{
    network_list networks = {0};

    for (const struct addrinfo *answer = answers; answer; answer = answer->ai_next) {
        const struct in6_addr address =
            answer->ai_family == AF_INET
                ? map_ipv4(((const struct sockaddr_in *)answer->ai_addr)->sin_addr)
                : ((const struct sockaddr_in6 *)answer->ai_addr)->sin6_addr;

        list_append(&networks, (struct network){.address = address, .prefix = ADDRESS_BITS});
    }
    list_sort(&networks, by_address);
    return networks;
}

int destination_resolve(struct destination *destination)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *answers;

    if (!destination->host_name)
        return 0;

    const int error = getaddrinfo(destination->host_name, NULL, &hints, &answers);

    if (error)
        return fail(-ENOENT, "cannot resolve '%s' (%s); check the name, or give an address",
                    destination->host_name, gai_strerror(error));
    destination->networks = networks_from_answer(answers);
    destination->lookup = LOOKUP_DONE;
    freeaddrinfo(answers);
    return 0;
}

static bool network_contains(const struct network *network, const uint8_t address[16])
{
    const size_t bytes = network->prefix / 8, bits = network->prefix % 8;

    return !memcmp(network->address.s6_addr, address, bytes) &&
           (!bits || !((network->address.s6_addr[bytes] ^ address[bytes]) >> (8 - bits)));
}

static bool has_ports(const struct destination *destination, uint16_t first, uint16_t last)
{
    return !destination->first_port ||
           (destination->first_port <= first && last <= destination->last_port);
}

static bool has_addresses(const struct destination *wide, const struct destination *narrow)
{
    if (wide->host_name)
        return narrow->host_name && !strcmp(wide->host_name, narrow->host_name);

    const struct network *outer = wide->networks.items, *inner = narrow->networks.items;

    return !outer->prefix || (!narrow->host_name && outer->prefix <= inner->prefix &&
                              network_contains(outer, inner->address.s6_addr));
}

bool destination_contains(const struct destination *wide, const struct destination *narrow)
{
    return has_ports(wide, narrow->first_port, narrow->last_port) && has_addresses(wide, narrow);
}

/* Two networks are either nested or apart. */
bool destinations_overlap(const struct destination *a, const struct destination *b)
{
    return (has_ports(a, b->first_port, b->first_port) ||
            has_ports(b, a->first_port, a->first_port)) &&
           (has_addresses(a, b) || has_addresses(b, a));
}

static enum match destination_match(const struct destination *destination,
                                    const struct endpoint *dialled, uint32_t host_hash)
{
    if (!has_ports(destination, dialled->port, dialled->port))
        return MATCH_NO;
    if (host_hash && host_hash == destination->host_hash)
        return MATCH_YES;
    list_each(network, &destination->networks) {
        if (network_contains(network, (const uint8_t *)dialled->address))
            return MATCH_YES;
    }
    return destination->lookup == LOOKUP_AWAITED ? MATCH_UNKNOWN : MATCH_NO;
}

enum match destinations_match(const destination_list *destinations, const struct endpoint *dialled,
                              uint32_t host_hash, const struct destination **matched)
{
    enum match best = destinations->count ? MATCH_NO : MATCH_YES;

    list_each(destination, destinations) {
        const enum match match = destination_match(destination, dialled, host_hash);

        if (match == MATCH_YES && (best != MATCH_YES || !(*matched)->first_port))
            *matched = destination;
        best = match > best ? match : best;
    }
    return best;
}

void destinations_free(destination_list *destinations)
{
    list_each(destination, destinations) {
        free(destination->text);
        free(destination->host_name);
        free(destination->networks.items);
    }
    free(destinations->items);
    *destinations = (destination_list){0};
}

struct endpoint_text endpoint_format(const struct endpoint *endpoint)
{
    const bool is_ipv4 = endpoint_is_ipv4(endpoint);
    char address[INET6_ADDRSTRLEN];
    struct endpoint_text result;

    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &endpoint->address[is_ipv4 ? 3 : 0], address,
              sizeof(address));
    snprintf(result.text, sizeof(result.text), is_ipv4 ? "%s:%u" : "[%s]:%u", address,
             endpoint->port);
    return result;
}
