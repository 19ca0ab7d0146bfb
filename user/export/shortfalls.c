#include "export/shortfalls.h"

const struct shortfall shortfalls[COUNTERS] = {
    [COUNTER_EVENTS_LOST] = {"events_lost", "events lost"},
    [COUNTER_UNTRACKED] = {"untracked", "connections or processes left untracked"},
    [COUNTER_MPTCP] = {"mptcp_skipped", "MPTCP connections skipped"},
    [COUNTER_ABORTS_REFUSED] = {"aborts_refused", "aborts that the kernel refused"},
    [COUNTER_FRAMING_LOST] = {"framing_lost", "times that a connection's framing was lost"},
    [COUNTER_CANCELS_FAILED] = {"cancels_failed", "statements that could not be cancelled"},
    [COUNTER_UNMEASURED] = {"unmeasured", "calls left unmeasured"},
    [COUNTER_UNGUARDED] = {"unguarded", "connections left without their breaker and limits"},
};
