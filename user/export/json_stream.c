#include "export/json_stream.h"

#include "base/list.h"

static void end_list(struct json_stream *stream)
{
    if (stream->is_in_list)
        fputc(']', stream->file);
    stream->is_in_list = stream->has_items = false;
}

static void begin_member(struct json_stream *stream)
{
    end_list(stream);
    fputc(stream->has_members ? ',' : '{', stream->file);
    stream->has_members = true;
}

/* json_dumpf() is slower: it calls fwrite() for every token. */
static void write_value(FILE *file, json_t *value, size_t flags)
{
    SCOPED_MEMORY char *text = must(json_dumps(value, JSON_ON_ONE_LINE | flags));

    fputs(text, file);
    json_decref(value);
}

void json_stream_members(struct json_stream *stream, json_t *object)
{
    begin_member(stream);
    write_value(stream->file, object, JSON_EMBED);
}

void json_stream_list(struct json_stream *stream, const char *key)
{
    begin_member(stream);
    fprintf(stream->file, "\"%s\":[", key);
    stream->is_in_list = true;
}

void json_stream_item(struct json_stream *stream, json_t *item)
{
    if (stream->has_items)
        fputc(',', stream->file);
    stream->has_items = true;
    write_value(stream->file, item, JSON_ENCODE_ANY);
}

void json_stream_end(struct json_stream *stream)
{
    end_list(stream);
    fputs(stream->has_members ? "}\n" : "{}\n", stream->file);
}
