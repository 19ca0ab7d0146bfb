/* The keys whose value is one of a few words. */
#pragma once

#include "guard.h"

#include <stddef.h>

/* What `protocol` takes besides each enum protocol. */
#define PROTOCOL_AUTO PROTOCOLS

const char *mode_name(enum mode mode);
const char *protocol_name(enum protocol protocol);
const char *override_name(enum breaker_override override);

/* Returns the index of the name that the text is. `key` is what a message calls it. */
int choice_parse(const char *key, const char *text, const char *const *names, size_t count);

int mode_parse(const char *text, enum mode *mode);
int protocol_parse(const char *text, enum protocol *protocol);
int replay_parse(const char *text, enum replay *replay);
int override_parse(const char *text, enum breaker_override *override);
