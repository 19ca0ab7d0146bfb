/*
 * Lines that are kept without the start that each shares with the one before. A page of metrics
 * repeats its names and labels so much that this takes a fifth of the room.
 */
#pragma once

#include <event2/buffer.h>
#include <stddef.h>

struct packed_text;

struct packed_text *packed_text_new(void);

/* It lasts until its readers are closed too. */
void packed_text_release(struct packed_text **text);

/* The line ends with a newline, and has no other. */
void packed_text_add(struct packed_text *text, const char *line, size_t length);

/* Unpacked. */
size_t packed_text_size(const struct packed_text *text);

/* Zeroed, it is closed. */
struct packed_reader {
    struct packed_text *text;
    size_t place;
    char *line; /* the last that it read */
};

/* No line may be added from then on. */
struct packed_reader packed_reader_open(struct packed_text *text);
void packed_reader_close(struct packed_reader *reader);

/* Adds lines until they come to `size` bytes. Closes the reader after the last. */
void packed_reader_fill(struct packed_reader *reader, struct evbuffer *buffer, size_t size);
