#include "export/packed_text.h"

#include "base/list.h"

#include <stdint.h>
#include <string.h>

/* For each line, `bytes` has how many of its bytes are shared, as a uint16_t, and then the rest. */
struct packed_text {
    char *bytes;
    size_t used, capacity;
    char *last_line;
    size_t last_length, longest_line;
    size_t size;
    unsigned references;
};

struct packed_text *packed_text_new(void)
{
    struct packed_text *text = must(calloc(1, sizeof(*text)));

    text->references = 1;
    return text;
}

void packed_text_release(struct packed_text **text)
{
    struct packed_text *released = TAKE(*text);

    if (!released || --released->references)
        return;
    free(released->bytes);
    free(released->last_line);
    free(released);
}

/* In whole words, which is quicker and nearly as short. The newline is never shared. */
static uint16_t shared_start(const struct packed_text *text, const char *line, size_t length)
{
    const size_t word = sizeof(uint64_t);
    size_t shared = 0;

    while (shared + word < length && shared + word < text->last_length &&
           shared + word < UINT16_MAX && !memcmp(line + shared, text->last_line + shared, word))
        shared += word;
    return shared;
}

void packed_text_add(struct packed_text *text, const char *line, size_t length)
{
    const uint16_t shared = shared_start(text, line, length);
    const size_t rest = length - shared, needed = text->used + sizeof(shared) + rest;

    if (needed > text->capacity) {
        text->capacity = 2 * needed;
        text->bytes = must(realloc(text->bytes, text->capacity));
    }
    if (length > text->longest_line) {
        text->longest_line = length;
        text->last_line = must(realloc(text->last_line, length));
    }
    memcpy(mempcpy(text->bytes + text->used, &shared, sizeof(shared)), line + shared, rest);
    memcpy(text->last_line + shared, line + shared, rest);
    text->used = needed;
    text->last_length = length;
    text->size += length;
}

size_t packed_text_size(const struct packed_text *text)
{
    return text->size;
}

struct packed_reader packed_reader_open(struct packed_text *text)
{
    text->references++;
    return (struct packed_reader){.text = text, .line = must(malloc(text->longest_line + 1))};
}

void packed_reader_close(struct packed_reader *reader)
{
    packed_text_release(&reader->text);
    free(TAKE(reader->line));
}

void packed_reader_fill(struct packed_reader *reader, struct evbuffer *buffer, size_t size)
{
    const struct packed_text *text = reader->text;
    struct evbuffer_iovec room = {0};

    if (!text)
        return;
    evbuffer_reserve_space(buffer, (ev_ssize_t)(size + text->longest_line), &room, 1);
    for (room.iov_len = 0; room.iov_len < size && reader->place < text->used;) {
        const char *rest = text->bytes + reader->place + sizeof(uint16_t);
        const size_t length = (char *)rawmemchr(rest, '\n') + 1 - rest;
        uint16_t shared;

        memcpy(&shared, text->bytes + reader->place, sizeof(shared));
        memcpy(reader->line + shared, rest, length);
        memcpy((char *)must(room.iov_base) + room.iov_len, reader->line, shared + length);
        room.iov_len += shared + length;
        reader->place += sizeof(shared) + length;
    }
    if (reader->place == text->used)
        packed_reader_close(reader);
    evbuffer_commit_space(buffer, &room, 1);
}
