#include "unit.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/failure.h"
#include "base/text.h"
#include "export/otlp.h"
#include "export/otlp_logs.h"
#include "export/token.h"

#include <netinet/in.h>
#include <sys/mman.h>

static bool holds(const json_t *value, const char *part)
{
    SCOPED_MEMORY char *text = json_line(value);

    return strstr(text, part);
}

TEST(fields_that_otlp_has_no_name_for_pass_through)
{
    json_auto_t *events =
        json_pack("[{ss ss ss s[ss] sf sn ss} {ss ss}]", "event", "breaker", "time",
                  "2027-01-02T12:00:00.000123Z", "state", "open", "stack", "a.b", "c.d", "rate",
                  0.5, "nothing", "remote", "(other)", "event", "slow", "service", "orders");
    SCOPED_MEMORY char *text = otlp_logs_request(events);
    json_auto_t *request = must(json_loads(text, JSON_REJECT_DUPLICATES, NULL));

    CU_ASSERT_EQUAL(json_array_size(json_object_get(request, "resourceLogs")), 2);
    CU_ASSERT(holds(request, "\"timeUnixNano\":\"1798891200000123000\""));
    CU_ASSERT(holds(request, "\"curfew.state\",\"value\":{\"stringValue\":\"open\"}"));
    CU_ASSERT(holds(request, "\"curfew.stack\",\"value\":{\"arrayValue\":{\"values\":["
                             "{\"stringValue\":\"a.b\"},{\"stringValue\":\"c.d\"}]}}"));
    CU_ASSERT(holds(request, "\"curfew.rate\",\"value\":{\"doubleValue\":0.5}"));
    CU_ASSERT(holds(request, "\"network.peer.address\",\"value\":{\"stringValue\":\"(other)\"}"));
    CU_ASSERT(!holds(request, "nothing") && !holds(request, "network.peer.port"));
}

TEST(only_silence_and_four_statuses_are_retried)
{
    SCOPED_MEMORY char *retried = NULL;

    for (long status = 0; status < 600; status++) {
        if (otlp_may_retry(status))
            text_append(&retried, " %ld", status);
    }
    CU_ASSERT_STRING_EQUAL(retried, " 0 429 502 503 504");
}

TEST(pauses_double_with_jitter_and_heed_the_collector)
{
    static const struct {
        const char *name;
        unsigned failures;
        uint64_t retry_after_s, least_ms, most_ms;
    } cases[] = {
        {"the first", 1, 0, 500, 1000},
        {"the third", 3, 0, 2000, 4000},
        {"after years", 4000000, 0, 15000, 30000},
        {"as asked", 1, 60, 60000, 66000},
        {"asked for less than the back-off", 4, 1, 4000, 8000},
        {"asked for a day", 1, 86400, 300000, 330000},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (int chance = 0; chance <= 1; chance++)
            ASSERT_CASE(otlp_pause_ns(&otlp_usual_timing, cases[i].failures,
                                      cases[i].retry_after_s * NS_PER_S, chance) /
                                NS_PER_MS ==
                            (chance ? cases[i].most_ms : cases[i].least_ms),
                        cases[i].name);
    }
}

TEST(a_partial_success_loses_what_it_says_and_no_more_than_was_sent)
{
    static const struct {
        const char *body;
        size_t refused;
    } cases[] = {
        {"", 0},
        {"[]", 0},
        {"{\"partialSuccess\":{}}", 0},
        {"{\"partialSuccess\":{\"errorMessage\":\"only a warning\"}}", 0},
        {"{\"partialSuccess\":{\"rejectedLogRecords\":3}}", 3},
        {"{\"partialSuccess\":{\"rejectedLogRecords\":\"4\"}}", 4},
        {"{\"partialSuccess\":{\"rejectedLogRecords\":-1}}", 0},
        {"{\"partialSuccess\":{\"rejectedLogRecords\":\"99999999999999999999\"}}", 10},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct web_answer answer = {.status = 200, .body = (char *)cases[i].body};
        SCOPED_MEMORY char *explanation = NULL;

        ASSERT_CASE(otlp_refused(&answer, 10, &explanation) == cases[i].refused, cases[i].body);
        ASSERT_CASE(!explanation == !strstr(cases[i].body, "warning"), cases[i].body);
    }
}

static void ignore_line(void *context, const char *line)
{
}

/* Returns the losses before closing, once there are some. Closing must count every event. */
static uint64_t send_to_dead_collector(const struct otlp_timing *timing, json_t *fields,
                                       size_t count)
{
    SCOPED_FD const int closed_port = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    SCOPED(outgoing_free) struct outgoing_event event = {.fields = json_incref(fields)};
    struct otlp *otlp = NULL;

    CU_ASSERT_FATAL(!bind(closed_port, &address, sizeof(address)) &&
                    !getsockname(closed_port, &address, &(socklen_t){sizeof(address)}));

    SCOPED_MEMORY char *url = text_format("http://127.0.0.1:%d", ntohs(address.sin_port));

    say_divert(ignore_line, NULL);
    CU_ASSERT_FATAL(!otlp_open(&(struct otlp_setup){url, .timing = timing}, &otlp));
    for (size_t i = 0; i < count; i++)
        otlp_send(otlp, &event);
    for (int waits = 0; !otlp_losses(otlp) && waits < 15000; waits++)
        usleep(1000);

    const uint64_t losses = otlp_losses(otlp);

    CU_ASSERT_EQUAL(otlp_close(&otlp), count);
    say_divert(NULL, NULL);
    return losses;
}

TEST(the_queue_is_bounded)
{
    const size_t event_bytes = 64 << 10, fitting = OTLP_QUEUE_BYTES / event_bytes;
    json_auto_t *event = json_pack("{so}", "rule", json_sprintf("%*s", (int)event_bytes, ""));
    const uint64_t losses = send_to_dead_collector(&otlp_usual_timing, event, fitting + 20);

    /* One batch, of up to eight, has left the queue. */
    CU_ASSERT(losses >= 12 && losses <= 20);
}

TEST(retries_come_to_an_end)
{
    struct otlp_timing timing = otlp_usual_timing;
    json_auto_t *event = json_pack("{ss}", "event", "slow");

    timing.gather_ns = timing.first_pause_ns = NS_PER_MS;
    timing.give_up_ns = 20 * NS_PER_MS;
    CU_ASSERT_EQUAL(send_to_dead_collector(&timing, event, 1), 1);
}

static char *token_in(const char *bytes, size_t size)
{
    SCOPED_FD const int file = memfd_create("token", 0);
    SCOPED_MEMORY char *path = text_format("/proc/self/fd/%d", file);
    char *token = NULL;

    CU_ASSERT_EQUAL(write(file, bytes, size), (ssize_t)size);
    CU_ASSERT(!token_read(path, &token) || !strstr(failure_text(), "a.B="));
    return token;
}

TEST(tokens_are_read_as_people_save_them)
{
    static const char *const good[] = {
        "a.B=",       "a.B=\r\n\r\n",  "\n  a.B=\t\n",   "\ufeffa.B=\r\n",
        "\"a.B=\"\n", "Bearer a.B=\n", "'bearer  a.B='", "Authorization: Bearer a.B=\n"};
    static const char *const bad[] = {"", " \n", "a.B=\r\nX-Other: 1", "a.B= c", "a.B=\u00a0"};

    for (size_t i = 0; i < COUNT_OF(good); i++) {
        SCOPED_MEMORY char *token = token_in(good[i], strlen(good[i]));

        ASSERT_CASE(token && !strcmp(token, "a.B="), good[i]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ASSERT_CASE(!token_in(bad[i], strlen(bad[i])), bad[i]);
    CU_ASSERT_PTR_NULL(token_in("a\0b\0", 4));
}
