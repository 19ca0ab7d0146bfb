#include "wire.h"

#define OPEN_WINDOW 65535

/* A clock that the socket never bears out is restarted for ever. */
#define MOST_FIRINGS 16

static struct wire wire_at(struct terms terms, __u32 start)
{
    simulated_now = 1000 * NS_PER_S;
    return (struct wire){
        .sim.clocks.terms = terms.for_clocks,
        .sim.edges = {.snd_una = start, .snd_nxt = start, .write_seq = start, .rcv_nxt = start},
        .sim.witness.phase = PHASE_OPEN,
        .armed = NEVER,
        .peer_has = start,
    };
}

static void arm(struct wire *wire, __u64 wake)
{
    wire->armed = wake < wire->armed ? wake : wire->armed;
}

static void arm_for_clocks(struct wire *wire)
{
    const struct wait wait = verdict_earliest(&wire->sim.clocks);

    arm(wire, verdict_wake_time(&wire->sim.clocks, &wait));
}

static void arrive(struct wire *wire, struct segment segment, struct bytes payload)
{
    segment.ack = wire->peer_has;
    segment.window = OPEN_WINDOW;
    wire->losses += hook_ingress(&wire->sim, segment, payload);
    wire->sim.edges.snd_una = wire->peer_has;
    arm(wire, sim_wake(&wire->sim));
}

struct wire wire_open(struct terms terms, __u32 before_wrap)
{
    const __u32 start = -before_wrap;
    struct wire wire = wire_at(terms, start - 1);
    const struct segment syn = {.seq = start - 1, .syn = true};

    hook_egress(&wire.sim, syn, NO_BYTES);
    wire.sim.edges.snd_nxt = wire.sim.edges.write_seq = wire.peer_has = start;
    arrive(&wire, syn, NO_BYTES);
    wire.sim.edges.rcv_nxt = start;
    return wire;
}

struct wire wire_adopt(struct terms terms, __u32 before_wrap)
{
    struct wire wire = wire_at(terms, -before_wrap);

    wire.sim.clocks.dialogue.is_midstream = wire.sim.clocks.dialogue.has_spoken = true;
    return wire;
}

void wire_take_terms(struct wire *wire, struct terms terms)
{
    hook_take_terms(&wire->sim, &terms);
    arm_for_clocks(wire);
}

__u32 wire_position(const struct wire *wire, enum direction direction)
{
    return direction == SENT ? wire->sim.edges.snd_nxt : wire->sim.edges.rcv_nxt;
}

static void raise_to(__u32 *edge, __u32 seq)
{
    *edge = seq_after(seq, *edge) ? seq : *edge;
}

void wire_smuggle(struct wire *wire, enum direction direction, __u32 seq, __u32 size)
{
    struct edges *edges = &wire->sim.edges;

    if (direction == SENT) {
        raise_to(&edges->snd_nxt, seq + size);
        raise_to(&edges->write_seq, seq + size);
    } else if (seq_after(seq, edges->rcv_nxt)) {
        wire->held_start = seq;
        wire->held_end = seq + size;
    } else {
        raise_to(&edges->rcv_nxt, seq + size);
        if (wire->held_start != wire->held_end && !seq_after(wire->held_start, edges->rcv_nxt)) {
            raise_to(&edges->rcv_nxt, wire->held_end);
            wire->held_start = wire->held_end;
        }
    }
}

void wire_carry(struct wire *wire, enum direction direction, __u32 seq, struct bytes payload)
{
    if (direction == SENT) {
        raise_to(&wire->sim.edges.write_seq, seq + payload.size);
        wire->losses += hook_egress(&wire->sim, (struct segment){.seq = seq}, payload);
        arm(wire, sim_wake(&wire->sim));
    } else {
        arrive(wire, (struct segment){.seq = seq}, payload);
    }
    wire_smuggle(wire, direction, seq, payload.size);
}

void wire_acknowledge(struct wire *wire)
{
    wire->peer_has = wire->sim.edges.snd_nxt;
    arrive(wire, (struct segment){.seq = wire->sim.edges.rcv_nxt}, NO_BYTES);
}

void wire_close(struct wire *wire)
{
    arrive(wire, (struct segment){.seq = wire->sim.edges.rcv_nxt, .fin = true}, NO_BYTES);
    wire->sim.edges.rcv_nxt++;
    wire->sim.witness.phase = PHASE_PEER_CLOSED;
}

/* The timer and the abort thread in one. Only `kind` aborts, unless it is DEADLINE_KINDS. */
static void fire(struct wire *wire, enum deadline_kind kind)
{
    struct clocks *clocks = &wire->sim.clocks;

    simulated_now = later_of(simulated_now, wire->armed);
    wire->armed = NEVER;
    hook_review(&wire->sim);

    const struct wait wait = verdict_earliest(clocks);

    if (simulated_now >= verdict_wake_time(clocks, &wait)) {
        const enum evidence evidence = kind == DEADLINE_KINDS || kind == wait.kind
                                           ? sim_weigh(&wire->sim, wait.kind)
                                           : EVIDENCE_REFUTES;

        if (evidence != EVIDENCE_CONFIRMS) {
            verdict_dismiss(clocks, wait, evidence, simulated_now);
        } else if (simulated_now < wait.due) {
            wire->armed = wait.due;
            return;
        } else {
            wire->aborted_at = simulated_now;
            wire->cause = wait.kind;
            return;
        }
    }
    arm_for_clocks(wire);
}

void wire_wait(struct wire *wire, __u64 ns)
{
    const __u64 until = simulated_now + ns;

    while (!wire->aborted_at && wire->armed <= until)
        fire(wire, DEADLINE_KINDS);
    simulated_now = until;
}

__u64 wire_left(const struct wire *wire, enum deadline_kind kind)
{
    const __u64 now = simulated_now;
    struct wire future = *wire;

    future.aborted_at = 0;
    for (int i = 0; i < MOST_FIRINGS && !future.aborted_at && future.armed < UNLIMITED; i++)
        fire(&future, kind);
    simulated_now = now;
    return future.aborted_at ? future.aborted_at - now : NEVER;
}
