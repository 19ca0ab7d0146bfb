#include "engine/command_tables.h"

#include "base/failure.h"

#include <bpf/bpf.h>

static int add_all(const struct bpf_map *map, const void *keys, const void *values, __u32 count)
{
    return count && bpf_map_update_batch(bpf_map__fd(map), keys, values, &count, NULL)
               ? fail_errno("cannot load the deadlines of 'commands'")
               : 0;
}

static void remove_all(const struct bpf_map *map, const void *keys, size_t key_size, size_t count)
{
    /* A batch would stop at the first key that a failed load has left out. */
    for (size_t i = 0; i < count; i++)
        bpf_map__delete_elem(map, (const char *)keys + i * key_size, key_size, 0);
}

int command_tables_load(const struct curfew_bpf *kernel, const struct command_book *book,
                        const struct command_tables *earlier, struct command_tables *tables)
{
    const uint32_t edition = ((earlier->edition >> EDITION_SHIFT) % (EDITIONS - 1) + 1)
                             << EDITION_SHIFT;
    SCOPED_MEMORY LIST(__u64) deadlines = {0};

    *tables = (struct command_tables){.kernel = kernel, .edition = edition};
    for (size_t state = 1; state <= book->paths.states.count; state++)
        list_append(&tables->states, edition | state);
    list_each(entry, &book->entries) {
        const __u32 command = entry->key.command;

        list_append(&tables->keys,
                    (struct command_key){edition | entry->key.set,
                                         command & COMMAND_IS_NAME ? command : edition | command});
        list_append(&deadlines, entry->ns);
    }
    return add_all(kernel->maps.path_states, tables->states.items, book->paths.states.items,
                   tables->states.count)
               ?: add_all(kernel->maps.command_deadlines, tables->keys.items, deadlines.items,
                          deadlines.count);
}

void command_tables_swap_in(struct command_tables *in_use, struct command_tables *next)
{
    const struct command_tables former = *in_use;

    *in_use = *next;
    *next = former;
    in_use->kernel->data_settings->path_start = in_use->edition | (in_use->states.count > 0);
}

void command_tables_unload(struct command_tables *tables)
{
    if (!tables->kernel)
        return;
    remove_all(tables->kernel->maps.path_states, tables->states.items, sizeof(__u32),
               tables->states.count);
    remove_all(tables->kernel->maps.command_deadlines, tables->keys.items,
               sizeof(struct command_key), tables->keys.count);
    free(tables->states.items);
    free(tables->keys.items);
    *tables = (struct command_tables){0};
}
