/* A thread for work that may sleep for ever, so that the caller can give up on it. */
#pragma once

struct deputy;

struct deputy_job {
    void (*work)(void *context);
    void (*clean_up)(void *context); /* on the deputy's thread, after a job that was given up on */
    void *context;
};

/*
 * Waits for the job for as long as it runs or waits for a processor. Returns -ETIMEDOUT once it has
 * slept for 100 ms on end or a second in all: it then goes on alone, and `*deputy` is NULL. Starts
 * a deputy if `*deputy` is NULL; -EAGAIN means that there can be no more, and the job was not
 * begun.
 */
int deputy_run(struct deputy **deputy, struct deputy_job job);
void deputy_free(struct deputy **deputy);
