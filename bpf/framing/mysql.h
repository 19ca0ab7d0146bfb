/*
 * The MySQL and MariaDB client/server protocol. Nothing here depends on the capabilities that the
 * login agreed on, since a connection may be joined after it.
 */
#pragma once

#include "framing/calls.h"

#define MYSQL_HEADER_SIZE 4
#define MYSQL_COMPRESSED_HEADER_SIZE 7
#define MYSQL_FULL_PACKET 0xffffff /* the next packet continues it */
#define MYSQL_EOF_SIZE 5           /* an OK that starts like an EOF is longer */
#define MYSQL_CLOSE_SIZE 9         /* COM_STMT_CLOSE, with its header */
#define MYSQL_TLS_REQUEST_SIZE 32
#define MYSQL_GREETING_VERSION 10

#define MYSQL_CLIENT_TLS 0x800
#define MYSQL_CLIENT_COMPRESSES (0x20 | 1U << 26)

#define MYSQL_IN_TRANSACTION 1
#define MYSQL_MORE_RESULTS 8
#define MYSQL_CURSOR_EXISTS 0x40

enum mysql_command {
    MYSQL_COM_QUIT = 0x01,
    MYSQL_COM_QUERY = 0x03,
    MYSQL_COM_FIELD_LIST = 0x04,
    MYSQL_COM_STATISTICS = 0x09,
    MYSQL_COM_PING = 0x0e,
    MYSQL_COM_CHANGE_USER = 0x11,
    MYSQL_COM_BINLOG_DUMP = 0x12,
    MYSQL_COM_STMT_PREPARE = 0x16,
    MYSQL_COM_STMT_EXECUTE = 0x17,
    MYSQL_COM_STMT_SEND_LONG_DATA = 0x18,
    MYSQL_COM_STMT_CLOSE = 0x19,
    MYSQL_COM_STMT_RESET = 0x1a,
    MYSQL_COM_STMT_FETCH = 0x1c,
    MYSQL_COM_BINLOG_DUMP_GTID = 0x1e,
    MYSQL_COM_CLONE = 0x20,
};

enum mysql_first_byte {
    MYSQL_OK = 0x00,
    MYSQL_WANTS_FILE = 0xfb,
    MYSQL_EOF = 0xfe,
    MYSQL_ERROR = 0xff,
};

enum mysql_state {
    MYSQL_AT_START,
    MYSQL_AT_FIRST_BYTES,
    MYSQL_AT_END,
    MYSQL_AT_SERVER_VERSION,
    MYSQL_AT_CONNECTION_ID,
};

/* The form of the reply. Those that can be cancelled come first. */
enum mysql_kind {
    MYSQL_RESULTS,
    MYSQL_ROWS,
    MYSQL_PREPARED,
    MYSQL_TEXT,
    MYSQL_LOGIN,
};

enum mysql_flag {
    MYSQL_CONTINUES = 1,
    MYSQL_RESUMES = 2,    /* sent: the end of this packet ends the client's turn */
    MYSQL_SENDS_FILE = 4, /* sent */
    MYSQL_COMPRESSES = 8, /* sent */
    MYSQL_ENDS_REPLY = 16,
};

/* Leaves the packet's size in `number`, and its sequence id in `type`. */
CLOCKS_INLINE bool mysql_read_header(struct reader *reader, struct view *view)
{
    if (!view_left(view) || !token_gather(reader, view, MYSQL_HEADER_SIZE))
        return false;
    reader->number = reader->token[0] & MYSQL_FULL_PACKET;
    reader->type = token_byte(reader, 3);
    return true;
}

CLOCKS_INLINE __u32 mysql_first_size(const struct reader *reader)
{
    return least_of(reader->number, TOKEN_SIZE);
}

CLOCKS_INLINE bool mysql_pass_packet(struct reader *reader, __u32 already_read)
{
    reader->flags &= ~MYSQL_CONTINUES;
    reader->flags |= reader->number == MYSQL_FULL_PACKET ? MYSQL_CONTINUES : 0;
    return reader_go(reader, MYSQL_AT_END, reader->number - already_read);
}

/* Whether a query may commit or roll back, outright or as a side effect. */
CLOCKS_INLINE bool mysql_ends_transaction(const struct reader *reader)
{
    /* MySQL 8 may put an empty list of attributes before the text. */
    const __u32 start = (__u16)(reader->token[0] >> 8) == 0x0100 ? 3 : 1;
    const __u64 verb = first_bytes(reader->token[0] >> start * 8 | FOLD_CASE, 4);

    /* A comment may hide any verb. */
    if (!is_letter(verb))
        return true;
    if (verb == WORD_OF("roll"))
        return !token_rewinds(reader, start);
    return verb == WORD_OF("begi") || verb == WORD_OF("star") || verb == WORD_OF("comm") ||
           verb == WORD_OF("call") || verb == WORD_OF("alte") || verb == WORD_OF("crea") ||
           verb == WORD_OF("drop") || verb == WORD_OF("trun") || verb == WORD_OF("rena") ||
           verb == WORD_OF("lock");
}

CLOCKS_INLINE void mysql_send_command(struct clocks *clocks, struct view *view)
{
    const __u8 command = clocks->dialogue.out.token[0];
    enum mysql_kind kind = MYSQL_RESULTS;
    __u32 marks = 0;

    switch (command) {
    case MYSQL_COM_QUIT:
    case MYSQL_COM_STMT_SEND_LONG_DATA:
    case MYSQL_COM_STMT_CLOSE:
        return;
    case MYSQL_COM_BINLOG_DUMP:
    case MYSQL_COM_BINLOG_DUMP_GTID:
    case MYSQL_COM_CLONE:
        view->outcome = OUTCOME_STREAM;
        return;
    case MYSQL_COM_QUERY:
        marks = mysql_ends_transaction(&clocks->dialogue.out) ? MARK_ENDS_TRANSACTION : 0;
        break;
    case MYSQL_COM_FIELD_LIST:
    case MYSQL_COM_STMT_FETCH:
        kind = MYSQL_ROWS;
        break;
    case MYSQL_COM_STMT_PREPARE:
        kind = MYSQL_PREPARED;
        break;
    case MYSQL_COM_STATISTICS:
        kind = MYSQL_TEXT;
        break;
    case MYSQL_COM_CHANGE_USER:
        kind = MYSQL_LOGIN;
        break;
    default:
        break;
    }
    calls_ask(clocks, view, kind, COMMAND_NONE, marks);
}

CLOCKS_INLINE bool mysql_send_first_bytes(struct clocks *clocks, struct view *view)
{
    struct dialogue *dialogue = &clocks->dialogue;
    struct reader *reader = &dialogue->out;

    if (!token_gather(reader, view, mysql_first_size(reader)))
        return false;
    if (!reader->type) {
        mysql_send_command(clocks, view);
    } else if (reader->number == MYSQL_TLS_REQUEST_SIZE && reader->token[0] & MYSQL_CLIENT_TLS) {
        dialogue->inner = PROTOCOL_MYSQL;
    } else {
        reader->flags |= reader->token[0] & MYSQL_CLIENT_COMPRESSES ? MYSQL_COMPRESSES : 0;
        calls_ask(clocks, view, MYSQL_LOGIN, COMMAND_NONE, 0);
    }
    return !view->outcome && mysql_pass_packet(reader, mysql_first_size(reader));
}

/* Compressed packets hide their commands, but one as short as COM_STMT_CLOSE is left as it is. */
CLOCKS_INLINE bool mysql_send_compressed(struct clocks *clocks, struct view *view)
{
    struct reader *reader = &clocks->dialogue.out;

    if (clocks->dialogue.grip != GRIP_SEALED) {
        clocks_change_grip(clocks, GRIP_SEALED);
        clocks->request_is_open = false;
    }
    if (reader->state == MYSQL_AT_END && reader->type == MEANS_TURN)
        view->meaning = MEANS_TURN;
    reader->state = MYSQL_AT_START;
    if (!view_left(view) || !token_gather(reader, view, MYSQL_COMPRESSED_HEADER_SIZE))
        return false;
    reader->number = reader->token[0] & MYSQL_FULL_PACKET;
    reader->type = reader->number == MYSQL_CLOSE_SIZE ? MEANS_NOTHING : MEANS_TURN;
    return reader_go(reader, MYSQL_AT_END, reader->number);
}

CLOCKS_INLINE bool mysql_send_header(struct dialogue *dialogue, struct view *view)
{
    struct reader *reader = &dialogue->out;

    if (!reader->have)
        dialogue->began_at = view->now;
    if (!mysql_read_header(reader, view))
        return false;
    if (reader->flags & MYSQL_CONTINUES)
        return mysql_pass_packet(reader, 0);
    /* The sequence id of a long file comes round to 0, which would pass for a command's. */
    if (reader->flags & MYSQL_SENDS_FILE || (reader->type && dialogue->asked)) {
        const bool is_file =
            reader->flags & MYSQL_SENDS_FILE || LOAD(dialogue->clients_turn) == TURN_FILE;

        reader->flags &= ~MYSQL_SENDS_FILE;
        reader->flags |= is_file && reader->number ? MYSQL_SENDS_FILE : MYSQL_RESUMES;
        return mysql_pass_packet(reader, 0);
    }
    if (!reader->number || (reader->type && dialogue->is_midstream))
        return view_stop(view, OUTCOME_MALFORMED);
    return reader_go(reader, MYSQL_AT_FIRST_BYTES, 0);
}

CLOCKS_INLINE bool mysql_send(struct clocks *clocks, struct view *view)
{
    struct dialogue *dialogue = &clocks->dialogue;
    struct reader *reader = &dialogue->out;

    /* Compression starts once the login has been answered. */
    if (reader->flags & MYSQL_COMPRESSES &&
        (dialogue->grip == GRIP_SEALED || (!calls_pending(dialogue) && !reader->state)))
        return mysql_send_compressed(clocks, view);
    if (reader->state == MYSQL_AT_FIRST_BYTES)
        return mysql_send_first_bytes(clocks, view);
    if (reader->state == MYSQL_AT_END && !(reader->flags & MYSQL_CONTINUES)) {
        if (dialogue->inner)
            return view_stop(view, OUTCOME_TUNNEL);
        if (reader->flags & MYSQL_RESUMES)
            calls_resume(dialogue, view);
        reader->flags &= ~MYSQL_RESUMES;
        calls_finish(dialogue);
    }
    if (reader->flags & MYSQL_COMPRESSES && reader->state)
        return reader_go(reader, MYSQL_AT_START, 0);
    reader->state = MYSQL_AT_START;
    return view_left(view) && mysql_send_header(dialogue, view);
}

DEFINE_READER(mysql_read_sent, out, mysql_send)
