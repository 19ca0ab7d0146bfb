#include "export/outlet.h"

#include "base/failure.h"
#include "base/list.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#define STUCK_READER_SECONDS 2
#define GATHER_US                                                                                  \
    1000 /* between batches, so that a storm does not cost a wake-up for each line                 \
          */
#define FILE_MODE 0640

typedef LIST(char *) line_list;

struct outlet {
    int fd;
    char *path; /* NULL for a descriptor that was given */
    unsigned flags;
    pthread_t thread;
    bool is_failing, needs_newline; /* the thread's own */
    _Atomic uint64_t writes;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t has_work;
    line_list queue;
    size_t backlog_bytes, backlog_lines;
    uint64_t losses, unannounced_losses;
    bool is_closing;
};

/* A crash may have left the file without its last newline. */
static bool ends_mid_line(const char *path)
{
    SCOPED_FD const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    char last;

    return !fstat(file, &status) && S_ISREG(status.st_mode) && status.st_size &&
           pread(file, &last, 1, status.st_size - 1) == 1 && last != '\n';
}

/* Until the path can be opened again, lines go on to the old file, if that still has a name. */
static int follow_path(struct outlet *outlet)
{
    struct stat named, held;

    if (!stat(outlet->path, &named) && !fstat(outlet->fd, &held) && named.st_dev == held.st_dev &&
        named.st_ino == held.st_ino)
        return 0;

    const int file =
        open(outlet->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, FILE_MODE);

    if (file < 0) {
        const int error = fail_errno("cannot write events to %s", outlet->path);

        return fstat(outlet->fd, &held) || !held.st_nlink ? error : 0;
    }
    release_fd(&outlet->fd);
    outlet->fd = file;
    outlet->needs_newline = ends_mid_line(outlet->path);
    return 0;
}

/* Half a line would spoil the next one too. */
static void take_back(struct outlet *outlet, off_t bytes)
{
    const off_t end = lseek(outlet->fd, 0, SEEK_CUR);
    struct stat status;

    if (fstat(outlet->fd, &status) || status.st_size != end || ftruncate(outlet->fd, end - bytes))
        outlet->needs_newline = true;
}

static void note_failure(struct outlet *outlet)
{
    if (!outlet->is_failing && outlet->fd != STDERR_FILENO)
        say("warning: %s", failure_text());
    outlet->is_failing = true;
}

static bool write_text(struct outlet *outlet, const char *text)
{
    for (const char *rest = text, *end = text + strlen(text); rest < end;) {
        /* Closing may cancel the thread, but only while it waits for the reader. */
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);

        const ssize_t written = write(outlet->fd, rest, end - rest);
        const int error = written < 0 ? errno : 0;

        if (error == EAGAIN)
            poll(&(struct pollfd){.fd = outlet->fd, .events = POLLOUT}, 1, -1);
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
        if (!error)
            rest += written;
        if (!error || error == EAGAIN || error == EINTR)
            continue;
        if (outlet->path && rest > text)
            take_back(outlet, rest - text);
        fail(-error, "cannot write events to %s: %s", outlet->path ?: "the output",
             strerror(error));
        note_failure(outlet);
        return false;
    }
    outlet->is_failing = false;
    outlet->writes++;
    return true;
}

static void announce_losses(struct outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);

    const uint64_t count = outlet->unannounced_losses;

    pthread_mutex_unlock(&outlet->lock);
    if (!count)
        return;

    json_auto_t *event = event_lost_to_json(count);
    SCOPED_MEMORY char *line = event_format(event, outlet->flags & OUTLET_JSON);

    if (write_text(outlet, line)) {
        pthread_mutex_lock(&outlet->lock);
        outlet->unannounced_losses -= count;
        pthread_mutex_unlock(&outlet->lock);
    }
}

/* As many lines from `first` as a pipe takes whole, and at least one. Returns how many. */
static size_t join_lines(const line_list *batch, size_t first, char **text)
{
    size_t count = 1, size = strlen(batch->items[first]);

    while (first + count < batch->count && size + strlen(batch->items[first + count]) <= PIPE_BUF)
        size += strlen(batch->items[first + count++]);

    char *end = *text = must(malloc(size + 1));

    for (size_t i = first; i < first + count; i++)
        end = stpcpy(end, batch->items[i]);
    return count;
}

static void write_batch(struct outlet *outlet, const line_list *batch)
{
    const bool is_open = !outlet->path || !follow_path(outlet);

    if (!is_open)
        note_failure(outlet);
    if (is_open && outlet->needs_newline)
        outlet->needs_newline = !write_text(outlet, "\n");
    if (is_open && outlet->is_failing)
        announce_losses(outlet);
    for (size_t next = 0; next < batch->count;) {
        SCOPED_MEMORY char *text = NULL;
        const size_t lines = join_lines(batch, next, &text);
        const size_t lost = is_open && write_text(outlet, text) ? 0 : lines;

        pthread_mutex_lock(&outlet->lock);
        outlet->backlog_bytes -= strlen(text);
        outlet->backlog_lines -= lines;
        outlet->losses += lost;
        outlet->unannounced_losses += lost;
        pthread_mutex_unlock(&outlet->lock);
        for (const size_t end = next + lines; next < end; next++)
            free(batch->items[next]);
    }
    if (is_open)
        announce_losses(outlet);
}

static void *serve(void *context)
{
    struct outlet *outlet = context;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    for (bool is_last = false; !is_last;) {
        pthread_mutex_lock(&outlet->lock);
        /* A disk may get room again with no event coming to find that out. */
        if (!outlet->queue.count && !outlet->is_closing && outlet->path &&
            outlet->unannounced_losses)
            pthread_cond_timedwait(&outlet->has_work, &outlet->lock,
                                   &(struct timespec){time(NULL) + 2, 0});
        else if (!outlet->queue.count && !outlet->is_closing)
            pthread_cond_wait(&outlet->has_work, &outlet->lock);

        SCOPED_MEMORY const line_list batch = outlet->queue;

        outlet->queue = (line_list){0};
        is_last = outlet->is_closing;
        pthread_mutex_unlock(&outlet->lock);
        if (batch.count || outlet->is_failing)
            write_batch(outlet, &batch);
        if (!is_last)
            usleep(GATHER_US);
    }
    return NULL;
}

static void outlet_free(struct outlet **outlet)
{
    SCOPED_MEMORY struct outlet *freed = TAKE(*outlet);

    if (!freed)
        return;
    if (freed->path)
        release_fd(&freed->fd);
    free(freed->path);
    list_each(line, &freed->queue)
        free(*line);
    free(freed->queue.items);
}

static int start(int fd, const char *path, unsigned flags, struct outlet **outlet)
{
    SCOPED(outlet_free) struct outlet *started = must(malloc(sizeof(*started)));

    *started = (struct outlet){.fd = fd,
                               .path = path ? must(strdup(path)) : NULL,
                               .flags = flags,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .has_work = PTHREAD_COND_INITIALIZER};

    const int error = path ? follow_path(started) : 0;

    if (error)
        return error;

    const int refusal = thread_start(&started->thread, "curfew-write", serve, started);

    if (refusal)
        return fail(refusal, "cannot start a thread to write events: %s", strerror(-refusal));
    *outlet = TAKE(started);
    return 0;
}

int outlet_to_descriptor(int fd, unsigned flags, struct outlet **outlet)
{
    return start(fd, NULL, flags, outlet);
}

int outlet_to_file(const char *path, unsigned flags, struct outlet **outlet)
{
    return start(-1, path, flags | OUTLET_JSON, outlet);
}

uint64_t outlet_close(struct outlet **outlet)
{
    struct outlet *closing = *outlet;

    if (!closing)
        return 0;
    pthread_mutex_lock(&closing->lock);
    closing->is_closing = true;
    pthread_cond_signal(&closing->has_work);
    pthread_mutex_unlock(&closing->lock);
    for (;;) {
        const uint64_t written = closing->writes;
        const struct timespec patience = {.tv_sec = time(NULL) + STUCK_READER_SECONDS};

        if (!pthread_timedjoin_np(closing->thread, NULL, &patience))
            break;
        if (closing->writes == written && !(closing->flags & OUTLET_PATIENT))
            pthread_cancel(closing->thread);
    }

    const uint64_t losses = closing->losses + closing->backlog_lines;

    outlet_free(outlet);
    return losses;
}

void outlet_send_line(struct outlet *outlet, const char *line)
{
    if (!outlet)
        return;
    pthread_mutex_lock(&outlet->lock);
    if (outlet->backlog_bytes < BACKLOG_BYTES || outlet->flags & OUTLET_PATIENT) {
        outlet->backlog_bytes += strlen(line);
        outlet->backlog_lines++;
        list_append(&outlet->queue, must(strdup(line)));
        pthread_cond_signal(&outlet->has_work);
    } else {
        outlet->losses++;
        outlet->unannounced_losses++;
    }
    pthread_mutex_unlock(&outlet->lock);
}

void outlet_send_event(struct outlet *outlet, struct outgoing_event *event)
{
    if (outlet)
        outlet_send_line(outlet, outgoing_line(event, outlet->flags & OUTLET_JSON));
}

uint64_t outlet_losses(struct outlet *outlet)
{
    if (!outlet)
        return 0;
    pthread_mutex_lock(&outlet->lock);

    const uint64_t losses = outlet->losses;

    pthread_mutex_unlock(&outlet->lock);
    return losses;
}
