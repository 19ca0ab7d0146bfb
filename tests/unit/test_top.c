#include "unit.h"

#include "export/top_columns.h"
#include "export/top_sample.h"
#include "export/top_window.h"

/* Adds a sample of one dependency to the window, and returns its row. */
static json_t *row_at(json_t *window, int pid, int second, struct dependency *dependency)
{
    json_auto_t *sample =
        json_pack("{si sI s[o]}", "pid", pid, "clock_ns", (json_int_t)(second * NS_PER_S),
                  "dependencies", top_sample_entry(dependency));
    json_auto_t *view = top_window_add(window, sample);

    return json_incref(json_array_get(json_object_get(view, "dependencies"), 0));
}

static double rate_of(const json_t *row)
{
    return json_number_value(json_object_get(row, "calls_per_second"));
}

TEST(top_forgets_what_is_older_than_its_window)
{
    struct dependency dependency = {.service = "orders", .remote = "10.0.0.9:3306"};
    json_auto_t *window = json_array();

    for (int second = 0; second <= WINDOW_PERIODS + 1; second++) {
        /* One second of slow calls and timeouts, then only quick calls. */
        dependency.answered.bins[latency_bin(second == 1 ? NS_PER_S : NS_PER_MS)] += 100;
        dependency.seen[SEEN_CUT] += second == 1 ? 5 : 0;

        json_auto_t *row = row_at(window, 1, second, &dependency);
        const bool remembers = second && second <= WINDOW_PERIODS;

        CU_ASSERT_EQUAL(number_of(row, "recent_timeouts"), remembers ? 5 : 0);
        CU_ASSERT_DOUBLE_EQUAL(number_of(row, "p99_us"),
                               remembers ? 1e6
                               : second  ? 1e3
                                         : 0,
                               remembers ? 5e4 : 50);
        CU_ASSERT_DOUBLE_EQUAL(rate_of(row),
                               remembers ? 100 + 5.0 / second
                               : second  ? 100
                                         : 0,
                               0.01);
    }
}

TEST(top_shows_no_negative_rate_when_counts_start_again)
{
    struct dependency dependency = {.service = "a", .remote = "b", .answered.bins[9] = 1000};
    json_auto_t *window = json_array();

    json_decref(row_at(window, 1, 1, &dependency));
    dependency.born_ns++;
    dependency.answered.bins[9] = 7;

    json_auto_t *reborn = row_at(window, 1, 2, &dependency);
    json_auto_t *restarted = row_at(window, 2, 3, &dependency);

    CU_ASSERT_DOUBLE_EQUAL(rate_of(reborn), 7, 0.01);
    CU_ASSERT(json_is_null(json_object_get(restarted, "calls_per_second")));
}

TEST(top_joins_guards_to_their_dependency)
{
    struct dependency dependency = {.service = "a", .remote = "b", .deadline_ns = NS_PER_S};
    json_auto_t *guards =
        json_loads("[{\"service\":\"a\",\"remote\":\"b\",\"breaker\":\"open\",\"rejected\":2},"
                   "{\"service\":\"a\",\"remote\":\"b\",\"breaker\":\"closed\",\"rejected\":3},"
                   "{\"service\":\"a\",\"remote\":\"b\",\"response_us\":700}]",
                   0, NULL);
    json_auto_t *sample =
        json_pack("{s[o] sO}", "dependencies", top_sample_entry(&dependency), "guards", guards);

    top_sample_join(sample);

    const json_t *all = json_object_get(sample, "dependencies");
    const json_t *entry = json_object_get(all, "b a");

    CU_ASSERT_EQUAL(json_object_size(all), 1);
    CU_ASSERT_STRING_EQUAL(text_of(entry, "breaker"), "open");
    CU_ASSERT_EQUAL(number_of(entry, "rejected"), 5);
    CU_ASSERT_EQUAL(number_of(entry, "deadline_us"), 700);
}

TEST(top_puts_the_worst_first)
{
    json_auto_t *window = json_array();
    json_auto_t *sample = json_loads(
        "{\"dependencies\":[{\"service\":\"g\"},{\"service\":\"f\"},"
        "{\"service\":\"e\",\"calls\":1,\"timeouts\":1},{\"service\":\"d\",\"oldest_wait_us\":9},"
        "{\"service\":\"c\",\"oldest_wait_us\":10},{\"service\":\"b\",\"hanging\":1}],"
        "\"guards\":[{\"service\":\"a\",\"breaker\":\"half_open\"}]}",
        0, NULL);
    json_auto_t *view = top_window_add(window, sample);
    char order[8] = "";

    for (size_t i = 0; i < strlen("abcdefg"); i++)
        order[i] = *text_of(json_array_get(json_object_get(view, "dependencies"), i), "service");
    CU_ASSERT_STRING_EQUAL(order, "abcdefg");
}

TEST(top_keeps_its_durations_short)
{
    static const struct {
        json_int_t us;
        const char *text;
    } cases[] = {{0, "-"},          {87, "87us"},        {12345, "12.3ms"},   {999999, "1s"},
                 {1504000, "1.5s"}, {3725000000, "62m"}, {90000000000, "25h"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *row = json_pack("{sI}", "us", cases[i].us);
        SCOPED_MEMORY char *text = top_cell(&(struct column){.key = "us", CELL_DURATION}, row);

        ASSERT_CASE(!strcmp(text, cases[i].text), cases[i].text);
    }
}
