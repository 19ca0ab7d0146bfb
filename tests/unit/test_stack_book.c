#include "engine/stack_book.h"
#include "unit.h"

#include <string.h>

/* A stack of half a megabyte, different for each number. */
static const struct stack *enter(struct stack_book *book, uint32_t pid, unsigned number)
{
    static char name[512 << 10];
    const char *names[] = {name};

    memset(name, 'x', sizeof(name) - 1);
    name[sprintf(name, "%u", number)] = '.';
    return stack_book_enter(book, pid, &(frame_list){names, 1, 1}, false);
}

TEST(one_process_cannot_fill_the_book_and_gets_its_room_back)
{
    SCOPED(stack_book_free) struct stack_book book = {0};
    const uint32_t kept = enter(&book, 1, 0)->id;
    unsigned entered = 1;

    while (enter(&book, 1, entered))
        entered++;
    CU_ASSERT(entered == 32);
    CU_ASSERT(enter(&book, 1, 0)->id == kept);
    CU_ASSERT(enter(&book, 2, entered) != NULL);
    for (int sweeps = 0; sweeps < 3; sweeps++) {
        stack_book_keep(&book, kept);
        stack_book_sweep(&book);
    }
    CU_ASSERT(stack_book_find(&book, kept) && !stack_book_find(&book, kept + 1));
    CU_ASSERT(enter(&book, 1, entered) != NULL);
}
