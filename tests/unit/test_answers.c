#include "unit.h"

#include "control/socket_rules.h"

TEST(a_stream_writes_one_object_whatever_its_pieces)
{
    SCOPED_MEMORY char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    struct json_stream stream = {.file = file};

    json_stream_list(&stream, "a");
    json_stream_item(&stream, json_integer(1));
    json_stream_item(&stream, json_text("\n\u00e9"));
    json_stream_list(&stream, "b");
    json_stream_members(&stream, json_pack("{si s{sn}}", "c", 2, "d", "e"));
    json_stream_list(&stream, "f");
    json_stream_item(&stream, json_object());
    json_stream_end(&stream);
    json_stream_end(&(struct json_stream){.file = file});
    fclose(file);
    CU_ASSERT_STRING_EQUAL(
        text, "{\"a\":[1,\"\\n\\u00E9\"],\"b\":[],\"c\":2,\"d\":{\"e\":null},\"f\":[{}]}\n{}\n");
}

TEST(every_socket_keeps_its_rule_on_the_way_to_the_client)
{
    static const char *const names[] = {"a", "b \"c\"", "d"};
    const __u64 sockets = 5000;
    SCOPED_MEMORY socket_rule_list sent = {0}, received = {0};
    SCOPED_MEMORY char *text = NULL;
    size_t size, right = 0;
    struct json_stream stream = {.file = open_memstream(&text, &size)};

    for (__u64 cookie = sockets; cookie; cookie--)
        list_append(&sent, (struct socket_rule){cookie << 40, names[cookie % COUNT_OF(names)]});
    socket_rules_write(&sent, &stream);
    json_stream_end(&stream);
    fclose(stream.file);

    json_auto_t *answer = json_loads(text, 0, NULL);

    CU_ASSERT(!socket_rules_read(NULL, &received));
    CU_ASSERT(socket_rules_read(answer, &received));
    list_each(rule, &sent)
        right += !strcmp(socket_rules_find(&received, rule->cookie) ?: "", rule->name);
    CU_ASSERT_EQUAL(right, sockets);
    CU_ASSERT_PTR_NULL(socket_rules_find(&received, 1));
}
