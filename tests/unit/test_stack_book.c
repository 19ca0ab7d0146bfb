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

static void sweep_keeping(struct stack_book *book, uint32_t id, int sweeps)
{
    while (sweeps--) {
        stack_book_keep(book, id);
        stack_book_sweep(book);
    }
}

TEST(a_stack_is_kept_once_and_for_as_long_as_a_socket_has_it)
{
    SCOPED(stack_book_free) struct stack_book book = {0};
    const frame_list frames = {(const char *[]){"a.b", "c.d"}, 2, 2};
    const uint32_t held = stack_book_enter(&book, 1, &frames, false)->id;
    const uint32_t partial = stack_book_enter(&book, 1, &frames, true)->id;

    CU_ASSERT_EQUAL(stack_book_enter(&book, 2, &frames, false)->id, held);
    sweep_keeping(&book, held, 1);
    CU_ASSERT_PTR_NOT_NULL(stack_book_find(&book, partial));
    sweep_keeping(&book, held, 2);
    CU_ASSERT_PTR_NULL(stack_book_find(&book, partial));
    CU_ASSERT_STRING_EQUAL(stack_book_find(&book, held)->frames.items[1].text, "c.d");
    CU_ASSERT_TRUE(stack_book_enter(&book, 1, &frames, true)->id > partial);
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
    sweep_keeping(&book, kept, 3);
    CU_ASSERT(enter(&book, 1, entered) != NULL);
}
