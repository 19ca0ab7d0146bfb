#include "unit.h"

#include "base/text.h"
#include "export/metrics_dependencies.h"
#include "export/metrics_events.h"

#define HOUR_NS (3600 * NS_PER_S)

static char *take_text(struct page *page)
{
    struct packed_reader reader = packed_reader_open(page->text);
    const size_t size = packed_text_size(page->text);
    struct evbuffer *buffer = must(evbuffer_new());

    packed_text_release(&page->text);
    while (reader.text)
        packed_reader_fill(&reader, buffer, 1000);
    CU_ASSERT_EQUAL(evbuffer_get_length(buffer), size);

    char *text = must(strndup((char *)evbuffer_pullup(buffer, -1), size));

    evbuffer_free(buffer);
    return text;
}

static char *page_of(struct event_counts *counts, uint64_t now_ns)
{
    struct page page = {.text = packed_text_new()};

    event_counts_write(counts, &(dependency_list){0}, now_ns, &page);
    return take_text(&page);
}

static void reject(struct event_counts *counts, int peer, uint64_t now_ns)
{
    json_auto_t *event = json_pack("{ss so si}", "event", "rejected", "remote",
                                   json_sprintf("peer-%d", peer), "count", 3);

    event_counts_add(counts, event, now_ns);
}

TEST(packed_lines_come_back_as_they_were)
{
    static const int widths[] = {0, 0, 7, 8, 8, 9, 16, 15, 70000, 70000, 70008, 3, 65535, 65536};
    struct page page = {.text = packed_text_new()};
    SCOPED_MEMORY char *whole = NULL;

    for (size_t i = 0; i < 2 * COUNT_OF(widths); i++) {
        SCOPED_MEMORY char *line = text_format("%*s\n", widths[i / 2], i % 3 ? "" : "x");

        packed_text_add(page.text, line, strlen(line));
        text_append(&whole, "%s", line);
    }

    SCOPED_MEMORY char *text = take_text(&page);

    CU_ASSERT_STRING_EQUAL(text, whole);
}

TEST(labels_are_escaped)
{
    SCOPED_MEMORY char *labels = labels_of("a", "\xff\xff\xff", "b", "\"\\\n", "c", "");

    CU_ASSERT_STRING_EQUAL(labels, "a=\"\\\\xff\\\\xff\\\\xff\",b=\"\\\"\\\\\\n\",c=\"\"");
}

TEST(seconds_are_written_exactly)
{
    CU_ASSERT_STRING_EQUAL(seconds_format(0).text, "0");
    CU_ASSERT_STRING_EQUAL(seconds_format(1).text, "0.000000001");
    CU_ASSERT_STRING_EQUAL(seconds_format(10 * NS_PER_S).text, "10");
    CU_ASSERT_STRING_EQUAL(seconds_format(1050 * NS_PER_MS).text, "1.05");
    CU_ASSERT_STRING_EQUAL(seconds_format(UINT64_MAX).text, "18446744073.709551615");
}

TEST(events_beyond_the_limit_are_counted_together_until_quiet_series_make_room)
{
    SCOPED(event_counts_free) struct event_counts *counts = event_counts_new();

    for (int peer = 0; peer < MAX_EVENT_SERIES + 10; peer++)
        reject(counts, peer, 0);
    reject(counts, 1, HOUR_NS);

    SCOPED_MEMORY char *full = page_of(counts, HOUR_NS), *swept = page_of(counts, HOUR_NS + 1);

    reject(counts, MAX_EVENT_SERIES, HOUR_NS + 2);

    SCOPED_MEMORY char *later = page_of(counts, 9 * HOUR_NS);

    CU_ASSERT(strstr(full, "peer=\"(other)\",kind=\"\",action=\"\"} 30\n") != NULL);
    CU_ASSERT(strstr(full, "\"peer-1999\"") && !strstr(full, "\"peer-2000\""));
    CU_ASSERT(!strstr(swept, "\"peer-0\""));
    CU_ASSERT(strstr(later, "\"peer-1\",kind=\"\",action=\"\"} 6\n") != NULL);
    CU_ASSERT(strstr(later, "\"peer-2000\"") != NULL);
}

TEST(a_dashboard_bucket_holds_exactly_the_calls_below_its_bound)
{
    struct dependency dependency = {.service = "s", .remote = "r"};
    struct page page = {.text = packed_text_new()};

    dependency.answered.bins[latency_bin((1 << 20) - 1)] = 1;
    dependency.answered.bins[latency_bin(1 << 20)] = 10;
    dependency.answered.bins[LATENCY_BINS - 1] = 100;
    dependencies_write(&(dependency_list){&dependency, 1, 1}, &page);

    SCOPED_MEMORY char *text = take_text(&page);

    CU_ASSERT(strstr(text, "le=\"0.000262144\"} 0\n") != NULL);
    CU_ASSERT(strstr(text, "le=\"0.001048576\"} 1\n") != NULL);
    CU_ASSERT(strstr(text, "le=\"68.719476736\"} 11\n") != NULL);
    CU_ASSERT(strstr(text, "le=\"+Inf\"} 111\n") != NULL);
}
