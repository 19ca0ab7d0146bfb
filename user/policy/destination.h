/* The `to` of a rule: which dialled addresses it covers. */
#pragma once

#include "base/list.h"
#include "connection.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#define ADDRESS_BITS 128

struct network {
    struct in6_addr address; /* IPv4 is v4-mapped */
    uint8_t prefix;          /* of ADDRESS_BITS */
};

typedef LIST(struct network) network_list;

enum lookup {
    LOOKUP_DONE,    /* or none is needed */
    LOOKUP_AWAITED, /* the first one has not finished */
    LOOKUP_FAILED,  /* the networks are the last answer, if there was one */
};

enum match {
    MATCH_NO,
    MATCH_UNKNOWN, /* until a name has been looked up, or a stack read */
    MATCH_YES,
};

struct destination {
    char *text;
    char *host_name;       /* NULL unless the networks come from DNS; in lower case */
    network_list networks; /* one, unless they come from DNS; any address has prefix 0 */
    uint32_t host_hash;    /* 0 without a host name */
    enum lookup lookup;
    uint16_t first_port; /* 0: any port */
    uint16_t last_port;
};

typedef LIST(struct destination) destination_list;

struct endpoint_text {
    char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

struct addrinfo;

/* Does not touch DNS. */
int destination_parse(const char *text, struct destination *destination);
void destinations_free(destination_list *destinations);

/* A sentence, to free, on why a destination may not mean what it seems to, or NULL. */
char *destination_doubt(const char *text);

/* Looks its name up, if it has one, and waits for the answer. */
int destination_resolve(struct destination *destination);

/* The resolver's answer, sorted so that two can be compared. */
network_list networks_from_answer(const struct addrinfo *answers);

/* Whether `wide` covers all of `narrow`, whatever any name resolves to. */
bool destination_contains(const struct destination *wide, const struct destination *narrow);

/* Whether some endpoint is in both, whatever any name resolves to. */
bool destinations_overlap(const struct destination *a, const struct destination *b);

/*
 * Whether any covers the endpoint; an empty list does. `host_hash` stands for a name that led to it
 * earlier. `*matched` becomes a destination that does, one with a port if there is one.
 */
enum match destinations_match(const destination_list *destinations, const struct endpoint *dialled,
                              uint32_t host_hash, const struct destination **matched);

struct endpoint_text endpoint_format(const struct endpoint *endpoint);
