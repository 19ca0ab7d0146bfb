/* Walking a copy of a Java thread's stack on x86-64. */
#include "stack/hotspot.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/syscall.h>

/* How much stack the C code between a native method and its system call may use. */
#define NATIVE_BYTES 2048

/* Code that is first read later than this after the copy was taken may be other code by now. */
#define FRESH_NS NS_PER_S

#define MAX_COUNTERS 1024

/* The tables leave out these slots of an interpreted frame, which follow their last. */
#define METHOD_AFTER_LAST_SP 1
#define BYTECODE_AFTER_LAST_SP 6

struct frame {
    uint64_t pc, sp, fp;
};

struct walk {
    struct hotspot *jvm;
    const struct stack_sample *sample;
    struct frame frame;
    frame_list frames;
    bool is_late;
};

/* The address of one of the counters that jstat shows, or 0. */
static uint64_t find_counter(const struct hotspot *jvm, const char *name)
{
    const uint64_t counters = hotspot_field(jvm, 0, VM_COUNTERS);
    struct symbol symbol;

    if (!counters)
        return 0;

    const uint64_t count = hotspot_field(jvm, counters, COUNTERS_COUNT);
    uint64_t entry = counters + hotspot_field(jvm, counters, COUNTERS_FIRST);

    for (uint64_t i = 0; i < MIN(count, MAX_COUNTERS); i++) {
        target_string(jvm->target, entry + hotspot_field(jvm, entry, ENTRY_NAME), &symbol);
        if (!strcmp(symbol.text, name))
            return entry + hotspot_field(jvm, entry, ENTRY_VALUE);
        entry += hotspot_field(jvm, entry, ENTRY_SIZE);
    }
    return 0;
}

void hotspot_watch(struct hotspot *jvm)
{
    const struct class_clock clock = {
        jvm->unloaded_counter ? target_word(jvm->target, jvm->unloaded_counter) : 0,
        hotspot_field(jvm, jvm->objects, OBJECTS_COLLECTIONS)};

    if (!jvm->target->error)
        class_history_advance(&jvm->history, clock, clock_ns(CLOCK_MONOTONIC));
}

void hotspot_close(struct hotspot *jvm)
{
    sites_clear(&jvm->sites);
    class_history_clear(&jvm->history);
    free(jvm->classes.items);
}

int hotspot_open(struct hotspot *jvm, struct target *target, uint64_t base)
{
    *jvm = (struct hotspot){.target = target};

    const int error = hotspot_layout_read(target, base, &jvm->layout);

    if (error)
        return error;

    const uint64_t interpreter = hotspot_field(jvm, 0, VM_INTERPRETER);

    jvm->version = hotspot_field(jvm, 0, VM_VERSION);
    jvm->code_start = hotspot_field(jvm, 0, VM_CODE_LOW);
    jvm->code_end = hotspot_field(jvm, 0, VM_CODE_HIGH);
    jvm->call_stub_return = hotspot_field(jvm, 0, VM_CALL_STUB_RETURN);
    jvm->interpreter_start = hotspot_field(jvm, interpreter, QUEUE_START);
    jvm->interpreter_end = jvm->interpreter_start + hotspot_field(jvm, interpreter, QUEUE_SIZE);
    jvm->objects = hotspot_field(jvm, 0, VM_OBJECTS);
    jvm->unloaded_counter = find_counter(jvm, "java.cls.unloadedClasses");
    hotspot_watch(jvm);
    return target->error || !jvm->call_stub_return ? -EAGAIN : 0;
}

static bool is_generated(const struct hotspot *jvm, uint64_t pc)
{
    return pc >= jvm->code_start && pc < jvm->code_end;
}

static bool is_interpreted(const struct hotspot *jvm, uint64_t pc)
{
    return pc >= jvm->interpreter_start && pc < jvm->interpreter_end;
}

static uint64_t slot(const struct walk *walk, uint64_t index)
{
    return sample_word(walk->sample, walk->frame.fp + index * WORD);
}

/* The site of the current frame, or NULL when no such frame can be there. */
static const struct site *site_of(const struct walk *walk)
{
    struct hotspot *jvm = walk->jvm;
    const struct site *site;

    if (is_interpreted(jvm, walk->frame.pc)) {
        const uint64_t last_sp = jvm->layout.value[SLOT_LAST_SP];
        const uint64_t method = slot(walk, last_sp - METHOD_AFTER_LAST_SP);

        if (method < LOWEST_ADDRESS || method % WORD)
            return NULL;
        site = hotspot_method_site(jvm, method);
        if (site->kind == SITE_CALL &&
            slot(walk, last_sp - BYTECODE_AFTER_LAST_SP) - site->bytecode.start >=
                site->bytecode.size)
            return NULL;
    } else if (is_generated(jvm, walk->frame.pc)) {
        site = hotspot_compiled_site(jvm, walk->frame.pc);
        if (site->kind == SITE_DEOPTIMISED) {
            const uint32_t frame_size = site->frame_size;
            const uint64_t pc = sample_word(walk->sample, walk->frame.sp + site->moved_to);

            site = is_generated(jvm, pc) ? hotspot_compiled_site(jvm, pc) : site;
            if (site->kind != SITE_CALL || site->frame_size != frame_size)
                return NULL;
        }
    } else {
        return NULL;
    }
    return site->kind == SITE_INVALID ? NULL : site;
}

/* Every frame ends in its caller's frame pointer and a return address. Gives that end. */
static uint64_t step_out(struct walk *walk, const struct site *site)
{
    const bool has_fp = is_interpreted(walk->jvm, walk->frame.pc);
    const uint64_t end = has_fp ? walk->frame.fp + 2 * WORD : walk->frame.sp + site->frame_size;

    walk->frame = (struct frame){
        .pc = sample_word(walk->sample, end - WORD),
        .sp = has_fp ? slot(walk, walk->jvm->layout.value[SLOT_CALLER_SP]) : end,
        .fp = sample_word(walk->sample, end - 2 * WORD),
    };
    return end;
}

/* C++ that calls Java notes, on the stack, the Java frame before it. Gives where that note is. */
static uint64_t step_over_call_stub(struct walk *walk)
{
    const uint64_t *layout = walk->jvm->layout.value;
    const uint64_t anchor = slot(walk, layout[SLOT_WRAPPER]) + layout[WRAPPER_ANCHOR];
    const uint64_t sp = sample_word(walk->sample, anchor + layout[ANCHOR_SP]);

    walk->frame = (struct frame){
        .pc = sample_word(walk->sample, anchor + layout[ANCHOR_PC])
                  ?: sample_word(walk->sample, sp - WORD),
        .sp = sp,
        .fp = sample_word(walk->sample, anchor + layout[ANCHOR_FP]),
    };
    return anchor;
}

static bool is_beyond_copy(const struct walk *walk)
{
    const struct stack_sample *sample = walk->sample;
    const uint64_t end = sample->address + sample->size;
    const bool has_fp =
        is_interpreted(walk->jvm, walk->frame.pc) || walk->frame.pc == walk->jvm->call_stub_return;

    return walk->frame.sp >= end || (has_fp && walk->frame.fp >= end);
}

static enum stack_outcome walk_frames(struct walk *walk)
{
    bool may_be_native = true;

    for (uint64_t reached = walk->sample->top.sp, end;; reached = end) {
        const bool is_call_stub = walk->frame.pc == walk->jvm->call_stub_return;

        if (is_beyond_copy(walk))
            return sample_ran_out(walk->sample);
        if (is_call_stub) {
            end = step_over_call_stub(walk);
        } else {
            const struct site *site = site_of(walk);

            if (!site || (site->kind == SITE_NATIVE && !may_be_native))
                return STACK_GARBLED;
            walk->is_late |= site->decoded_ns > walk->sample->taken_ns + FRESH_NS;
            list_each(class, &site->classes)
                list_append(&walk->jvm->classes, *class);
            if (site->kind == SITE_BOTTOM)
                return STACK_WHOLE;
            if (site->kind == SITE_BARRIER || !frames_add(&walk->frames, site))
                return STACK_PARTIAL;
            end = step_out(walk, site);
        }
        if (end <= reached)
            return STACK_GARBLED;
        if (!sample_holds(walk->sample, end - WORD))
            return sample_ran_out(walk->sample);
        if (is_call_stub && !walk->frame.sp)
            return STACK_WHOLE;
        may_be_native = is_call_stub;
    }
}

/* arm64 has only ppoll. */
#ifndef SYS_poll
#define SYS_poll SYS_ppoll
#endif

/* As in Net.connect0, PlainSocketImpl.socketConnect, Net.poll and SocketDispatcher.read0. */
static bool makes_call(const struct site *site, uint64_t syscall)
{
    const char *verb = syscall == SYS_connect                        ? "connect"
                       : syscall == SYS_poll || syscall == SYS_ppoll ? "poll"
                                                                     : "read";

    return site && site->kind == SITE_NATIVE &&
           strcasestr(strrchr(site->names.items[0], '.'), verb);
}

/* The frame that a word of the stack would lead to, as a return address or a frame pointer. */
static struct frame frame_from(const struct hotspot *jvm, const struct stack_sample *sample,
                               uint64_t word, uint64_t address)
{
    if (is_generated(jvm, word) && !is_interpreted(jvm, word))
        return (struct frame){.pc = word, .sp = address + WORD};
    if (word > address && is_generated(jvm, sample_word(sample, word + WORD)) &&
        word - sample->top.sp < NATIVE_BYTES)
        return (struct frame){.pc = jvm->interpreter_start, .sp = address, .fp = word};
    return (struct frame){0};
}

static bool are_same(const frame_list *a, const frame_list *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++) {
        if (strcmp(a->items[i], b->items[i]) != 0)
            return false;
    }
    return a->count == b->count;
}

/*
 * The thread's own note of its last Java frame is gone by the time that this runs, and C code may
 * keep no frame pointers. So every word near the top is tried as the way into the native method.
 * Earlier calls leave such words behind, so all that lead anywhere must agree.
 */
static enum stack_outcome search(struct hotspot *jvm, const struct stack_sample *sample,
                                 frame_list *frames)
{
    enum stack_outcome found = STACK_GARBLED;

    sites_begin(&jvm->sites, sample);
    frames->count = jvm->classes.count = 0;
    /* The register comes first, as if it had been pushed. */
    for (uint64_t offset = 0; offset <= NATIVE_BYTES; offset += WORD) {
        const uint64_t address = sample->top.sp + offset - WORD;
        const uint64_t word = offset ? sample_word(sample, address) : sample->top.bp;
        struct walk walk = {jvm, sample, .frame = frame_from(jvm, sample, word, address)};

        if (!makes_call(site_of(&walk), sample->top.syscall))
            continue;

        const enum stack_outcome outcome = walk_frames(&walk);
        SCOPED_MEMORY frame_list walked = walk.frames;

        if (outcome == STACK_GARBLED)
            continue;
        if (walk.is_late)
            return STACK_LATE;
        if (found != STACK_GARBLED && (outcome != found || !are_same(frames, &walked)))
            return STACK_GARBLED;
        found = outcome;
        walk.frames = *frames;
        *frames = walked;
        walked = walk.frames;
    }
    return found;
}

enum stack_outcome hotspot_walk(struct hotspot *jvm, const struct stack_sample *sample,
                                frame_list *frames)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        const enum stack_outcome outcome = search(jvm, sample, frames);

        if (target_confirms(jvm->target, &jvm->sites.unconfirmed)) {
            if (jvm->sites.unconfirmed.spans.count)
                hotspot_watch(jvm);
            return jvm->target->error ? STACK_GARBLED
                   : class_history_vouches(&jvm->history, &jvm->classes, sample->taken_ns)
                       ? outcome
                       : STACK_LATE;
        }
        /* Code has been thrown away since it was decoded. */
        sites_clear(&jvm->sites);
        target_forgive(jvm->target);
    }
    return STACK_GARBLED;
}
