#include "policy/choice.h"

#include "base/cleanup.h"
#include "base/failure.h"
#include "base/text.h"
#include "policy/diagnostics.h"

#include <errno.h>
#include <strings.h>

static const char *const modes[] = {[MODE_PENDING] = "pending",
                                    [MODE_ENFORCE] = "enforce",
                                    [MODE_OBSERVE] = "observe",
                                    [MODE_IGNORE] = "ignore"};
static const char *const protocols[] = {
    [PROTOCOL_OPAQUE] = "opaque",     [PROTOCOL_HTTP] = "http",   [PROTOCOL_HTTP2] = "http2",
    [PROTOCOL_TLS] = "tls",           [PROTOCOL_REDIS] = "redis", [PROTOCOL_MYSQL] = "mysql",
    [PROTOCOL_POSTGRES] = "postgres", [PROTOCOL_AUTO] = "auto"};
static const char *const replays[] = {
    [REPLAY_AUTO] = "auto", [REPLAY_ALLOW] = "allow", [REPLAY_DENY] = "deny"};

static const char *const overrides[] = {
    [OVERRIDE_AUTO] = "auto", [OVERRIDE_OPEN] = "open", [OVERRIDE_CLOSE] = "close"};

const char *override_name(enum breaker_override override)
{
    return overrides[override];
}

const char *mode_name(enum mode mode)
{
    return modes[mode];
}

const char *protocol_name(enum protocol protocol)
{
    return protocols[protocol];
}

int choice_parse(const char *key, const char *text, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!strcasecmp(text, names[i]))
            return i;
    }

    const char *nearest = nearest_name(text, names, count);
    SCOPED_MEMORY char *all = NULL;

    for (size_t i = 0; i < count; i++)
        text_append(&all, "%s%s", !i ? "" : i + 1 < count ? ", " : " or ", names[i]);
    return nearest ? fail(-EINVAL, "unknown %s '%.80s'; did you mean '%s'?", key, text, nearest)
                   : fail(-EINVAL, "unknown %s '%.80s'; write %s", key, text, all);
}

int mode_parse(const char *text, enum mode *mode)
{
    const int index =
        choice_parse("mode", text, &modes[MODE_ENFORCE], COUNT_OF(modes) - MODE_ENFORCE);

    if (index >= 0)
        *mode = MODE_ENFORCE + index;
    return index < 0 ? index : 0;
}

int protocol_parse(const char *text, enum protocol *protocol)
{
    const int index = choice_parse("protocol", text, protocols, COUNT_OF(protocols));

    if (index >= 0)
        *protocol = index;
    return index < 0 ? index : 0;
}

int replay_parse(const char *text, enum replay *replay)
{
    const int index = choice_parse("replay", text, replays, COUNT_OF(replays));

    if (index >= 0)
        *replay = index;
    return index < 0 ? index : 0;
}

int override_parse(const char *text, enum breaker_override *override)
{
    const int index = choice_parse("action", text, overrides, COUNT_OF(overrides));

    if (index >= 0)
        *override = index;
    return index < 0 ? index : 0;
}
