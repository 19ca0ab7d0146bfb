#define NCURSES_WIDECHAR 1

#include "export/top_screen.h"

#include "base/list.h"
#include "base/text.h"
#include "export/top_columns.h"
#include "export/top_window.h"

#include <curses.h>
#include <locale.h>
#include <string.h>
#include <sys/ioctl.h>
#include <wchar.h>

#define LINES_ABOVE 2 /* the summary and the headings */
#define LINES_BELOW 1
#define LONGEST_CELL 1024
#define CONTROL(letter) ((letter)&0x1f)

enum colour {
    COLOUR_FAILING = 1,
    COLOUR_TROUBLED,
};

struct screen {
    SCREEN *terminal;
    int first_row, rows;
};

struct cell {
    wchar_t letters[LONGEST_CELL];
    int count, width;
};

struct screen *screen_open(void)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return NULL;
    setlocale(LC_CTYPE, "");

    struct screen *screen = must(calloc(1, sizeof(*screen)));

    screen->terminal = newterm(NULL, stdout, stdin);
    if (!screen->terminal || !tigetstr("cup")) {
        screen_close(&screen);
        return NULL;
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(50);
    curs_set(0);
    if (!getenv("NO_COLOR") && start_color() == OK && use_default_colors() == OK) {
        init_pair(COLOUR_FAILING, COLOR_RED, -1);
        init_pair(COLOUR_TROUBLED, COLOR_YELLOW, -1);
    }
    return screen;
}

void screen_close(struct screen **screen)
{
    SCOPED_MEMORY struct screen *closing = TAKE(*screen);

    if (closing && closing->terminal) {
        endwin();
        delscreen(closing->terminal);
    }
}

/* What the locale cannot show becomes a question mark. */
static void decode(const char *text, struct cell *cell)
{
    mbstate_t state = {0};

    for (cell->count = cell->width = 0; *text && cell->count < LONGEST_CELL; cell->count++) {
        wchar_t *letter = &cell->letters[cell->count];
        ssize_t length = mbrtowc(letter, text, strnlen(text, MB_CUR_MAX), &state);

        if (length < 0 || wcwidth(*letter) < 0) {
            *letter = L'?';
            state = (mbstate_t){0};
            for (length = 1; (text[length] & 0xc0) == 0x80;)
                length++;
        }
        text += length;
        cell->width += wcwidth(*letter);
    }
}

/* How many letters, from the start or from the end, fit a width. */
static int letters_within(const struct cell *cell, int width, bool from_end)
{
    int count = 0;

    while (count < cell->count &&
           (width -= wcwidth(cell->letters[from_end ? cell->count - 1 - count : count])) >= 0)
        count++;
    return count;
}

/* A name that is too long loses its middle, since an address ends with its port. */
static void put_cell(int y, int x, int width, const char *text, bool is_on_right)
{
    struct cell cell;

    decode(text, &cell);
    if (x + width > COLS)
        return;
    if (cell.width <= width) {
        mvaddnwstr(y, is_on_right ? x + width - cell.width : x, cell.letters, cell.count);
        return;
    }

    const int tail = letters_within(&cell, width / 2, true);

    mvaddnwstr(y, x, cell.letters, letters_within(&cell, width - width / 2 - 1, false));
    addch('~');
    addnwstr(cell.letters + cell.count - tail, tail);
}

static void put_line(int y, const char *text)
{
    SCOPED_MEMORY char *printable = text_printable(text);
    struct cell cell;

    decode(printable, &cell);
    mvaddnwstr(y, 0, cell.letters, letters_within(&cell, COLS, false));
}

/* The headings, for no row. */
static char *text_in(size_t column, const json_t *row)
{
    return row ? top_cell(&top_columns[column], row) : must(strdup(top_columns[column].heading));
}

static void widen_for(const json_t *row, int widths[MOST_COLUMNS])
{
    for (size_t i = 0; i < top_column_count; i++) {
        SCOPED_MEMORY char *text = text_in(i, row);
        /* Room for "999ms" and its like keeps the columns still. */
        const int least = top_columns[i].kind == CELL_DURATION ? 6 : 0;
        struct cell cell;

        decode(text, &cell);
        widths[i] = cell.width > widths[i] ? cell.width : widths[i];
        widths[i] = least > widths[i] ? least : widths[i];
    }
}

static attr_t style_of(const json_t *row)
{
    if (number_of(row, "hanging") || top_row_is_tripped(row))
        return A_BOLD | COLOR_PAIR(COLOUR_FAILING);
    if (number_of(row, "recent_timeouts") || number_of(row, "recent_refusals"))
        return A_BOLD | COLOR_PAIR(COLOUR_TROUBLED);
    return A_NORMAL;
}

static void put_row(int y, const json_t *row, const int widths[MOST_COLUMNS])
{
    int x = 0;

    attrset(row ? style_of(row) : A_REVERSE);
    if (!row)
        mvhline(y, 0, ' ' | A_REVERSE, COLS);
    for (size_t i = 0; i < top_column_count; i++) {
        SCOPED_MEMORY char *text = text_in(i, row);

        if (!widths[i])
            continue;
        put_cell(y, x, widths[i], text, top_columns[i].kind != CELL_NAME);
        x += widths[i] + 1;
    }
    attrset(A_NORMAL);
}

static int page_rows(void)
{
    return LINES > LINES_ABOVE + LINES_BELOW ? LINES - LINES_ABOVE - LINES_BELOW : 1;
}

static void scroll_by(struct screen *screen, int rows)
{
    const int last = screen->rows - page_rows(), first = screen->first_row + rows;

    screen->first_row = first < 0 || last < 0 ? 0 : first > last ? last : first;
}

void screen_draw(struct screen *screen, const json_t *view, const char *trouble)
{
    const json_t *rows = json_object_get(view, "dependencies");
    SCOPED_MEMORY char *summary = top_summary(view), *footer = text_format("q quits");
    int widths[MOST_COLUMNS] = {0};

    screen->rows = json_array_size(rows);
    scroll_by(screen, 0);

    const int shown = screen->rows < page_rows() ? screen->rows : page_rows();

    widen_for(NULL, widths);
    for (int i = 0; i < shown; i++)
        widen_for(json_array_get(rows, screen->first_row + i), widths);
    for (size_t i = 0; i < top_column_count; i++)
        widths[i] = top_column_has_use(&top_columns[i], rows) ? widths[i] : 0;
    top_columns_fit(widths, COLS);

    erase();
    put_line(0, trouble ?: summary);
    put_row(1, NULL, widths);
    for (int i = 0; i < shown; i++)
        put_row(LINES_ABOVE + i, json_array_get(rows, screen->first_row + i), widths);
    if (!screen->rows && !trouble)
        put_line(LINES_ABOVE, "No calls yet. Only a daemon with --audit sees those under no rule.");
    if (screen->rows > page_rows())
        text_append(&footer, "; rows %d-%d of %d; arrows, PgUp, PgDn, Home and End scroll",
                    screen->first_row + 1, screen->first_row + page_rows(), screen->rows);
    if (LINES > LINES_ABOVE + LINES_BELOW)
        put_line(LINES - 1, footer);
    refresh();
}

bool screen_read_keys(struct screen *screen)
{
    const struct {
        int key, letter, rows;
    } moves[] = {
        {KEY_UP, 'k', -1},
        {KEY_DOWN, 'j', 1},
        {KEY_PPAGE, 'b', -page_rows()},
        {KEY_NPAGE, ' ', page_rows()},
        {KEY_HOME, 'g', -screen->rows},
        {KEY_END, 'G', screen->rows},
    };

    for (int key; (key = getch()) != ERR;) {
        if (key == 'q' || key == 'Q')
            return false;
        if (key == CONTROL('l'))
            clearok(curscr, true);
        for (size_t i = 0; i < COUNT_OF(moves); i++) {
            if (key == moves[i].key || key == moves[i].letter)
                scroll_by(screen, moves[i].rows);
        }
    }
    return true;
}

void screen_follow_size(void)
{
    struct winsize size;

    if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row && size.ws_col)
        resizeterm(size.ws_row, size.ws_col);
    clearok(curscr, true);
}
