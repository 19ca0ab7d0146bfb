curfew(8)

# NAME

curfew - put deadlines on the TCP connections of running processes

# SYNOPSIS

*curfew run* [_RULE FLAGS_] [*--events* _FILE_] *--* _COMMAND_...++
*curfew attach* *--pid* _PID_... [_RULE FLAGS_] [*--for* _DURATION_] [*--events* _FILE_]++
*curfew sockets* *--pid* _PID_... [*--to* _DEST_] [*--socket* _PATH_]++
*curfew cut* *--pid* _PID_... *--to* _DEST_ [*--waiting* _DURATION_] [*--dry-run*] [*--events* _FILE_]++
*curfew daemon* *--policy* _FILE_|_DIR_ [*--audit*] [*--cgroup* _DIR_] [*--socket* _PATH_] [*--events* _FILE_] [*--metrics* _ADDR_:_PORT_] [*--otlp* _URL_]++
*curfew status*|*top*|*pause*|*resume* [*--socket* _PATH_]++
*curfew reload* [*--dry-run*] [*--socket* _PATH_]++
*curfew events* [*--since* _DURATION_] [*--service* _NAME_] [*--socket* _PATH_|*--file* _FILE_]++
*curfew breaker* *open*|*close*|*auto* _RULE_ [*--socket* _PATH_]++
*curfew audit* [*--pid* _PID_...|*--cgroup* _DIR_] [*--for* _DURATION_] [_REPORT FLAGS_]++
*curfew audit* *--prometheus* _URL_ [*--since* _DURATION_] [_REPORT FLAGS_]++
*curfew check* _FILE_|_DIR_...++
*curfew doctor*

# DESCRIPTION

curfew times outgoing TCP connections from the kernel, with eBPF, and aborts
those that pass a deadline. The application gets ETIMEDOUT or ECONNABORTED, as
*curfew doctor* says, and the peer gets a reset. If curfew is stopped, killed
or frozen, applications run as they did without it.

It needs root, cgroup v2, and Linux 6.1 or later.

# COMMANDS

*run*
	Start a command under deadlines, and exit with its status. Events go to
	stderr. Under sudo, the command runs as the invoking user.

*attach*
	Cover running processes, their children and their open connections, until
	Ctrl-C or their exit.

*sockets*
	List each connection's peer, what it waits for and for how long, and the
	daemon's rule for it.

*cut*
	Abort the matching connections once, now.

*daemon*
	Keep a policy in force on the host, in the foreground, until SIGTERM or
	SIGINT. It picks up connections that are already open. See
	*curfew-policy*(5).

*status*
	Show each of the daemon's rules, what it covers and its counts. A line that
	starts with *!* needs attention.

*top*
	Watch each service's dependencies, their waits, timeouts and breakers, live.
	*q* quits. With *--json* or no terminal, print one snapshot.

*reload*
	Make the daemon read its policy again, as SIGHUP does. An invalid policy
	leaves the old one in force.

*pause*, *resume*
	Make every enforcing rule observe, and end that. A restart also ends a
	pause; a reload does not.

*events*
	Follow the daemon's events, or search those in a file.

*breaker*
	Hold a rule's breakers open or closed, until *auto* or a restart.

*audit*
	Watch calls without touching them, or read a fleet's from Prometheus. Report
	each dependency's latency and own timeout, and what is wrong with them.

*check*
	Validate policies and their budgets, and warn of likely mistakes. It needs no
	root.

*doctor*
	Try each thing that curfew needs, and say how to mend what fails.

# OPTIONS

*--pid* _PID_...
	These processes, with their threads and children.

*--to* _DEST_
	Only connections to this destination. May be repeated.

*--for* _DURATION_
	Stop after this long.

*--waiting* _DURATION_
	Cut only connections that have waited this long.

*--dry-run*
	Say what would be aborted right now, and change nothing.

*--events* _FILE_
	Also append events to _FILE_, as JSON lines. It may be rotated with no
	signal.

*--cgroup* _DIR_
	Cover only this cgroup and those below it.

*--socket* _PATH_
	The daemon's control socket.

*--since* _DURATION_
	How far back to search the event file, or to look in Prometheus.

*--audit*
	Make the daemon measure every connection. It then needs no policy.

*--metrics* _ADDR_:_PORT_
	Serve /metrics, without TLS or authentication. With no address, on loopback.

*--otlp* _URL_
	Send events to an OTLP/HTTP collector.

*--prometheus* _URL_
	Audit the hosts that this server scrapes.

*--token-file* _FILE_, *--ca-file* _FILE_
	A bearer token for that URL, and the certificates to trust for it.

*--service* _NAME_
	For *events*, only those of this service. For *run* and *attach*, the caller's
	name in events.

*--file* _FILE_
	Search this event file, or stdin for -. It needs no daemon.

*--json*
	Write JSON, for programs.

*--help*, *--usage*
	List the commands, or after a command its options.

*--version*
	Print the version.

## Report flags

*--suggest* _FILE_
	Write a policy of hang guards, in observe mode.

*--tight*
	Suggest latency budgets instead.

*--html* _FILE_
	Also write the report as one web page.

*--fail-on* _KIND_
	Exit with 1 on such a finding: *hanging*, *unbounded_wait*, *too_tight*,
	*too_loose*, *inversion*, *retry_storm* or *idle_mismatch*. May be repeated.

## Rule flags

*--connect*, *--response*, *--total*, *--read*, *--ack*, *--write*, *--transaction*, *--idle*, *--max-age*, *--keepalive*, *--slow* _DURATION_
	As the keys of those names in *curfew-policy*(5). None has a default.

*--protocol* _NAME_, *--replay* _HOW_, *--fallback* _ADDR_:_PORT_, *--max-connections* _N_, *--max-in-flight* _N_, *--connect-rate* _RATE_, *--request-rate* _RATE_
	As the keys of those names.

*--stack* _PATTERN_
	Only connections whose opening call stack has such a frame. May be repeated.

*--show-stack*
	Put that stack's frames in events.

*--breaker*
	As *breaker: on*.

*--cancel* _DURATION_, *--credentials* _FILE_
	As *after* and *credentials* in the key *cancel*.

*--observe*
	Report what would time out, and abort nothing.

*--mode* _MODE_
	*enforce*, or *observe*, which is the same as *--observe*.

*--policy* _FILE_|_DIR_
	Take the rules from a policy.

*--to* narrows the rule. *run* and *attach* act whatever a daemon's rules say,
so the earlier deadline wins. *curfew-policy*(5) gives the forms of _DURATION_
and _DEST_.

# EXIT STATUS

0 when all is well, 1 for a failure or a failed check, and 2 for a wrong call or
an invalid policy.

# ENVIRONMENT

*CURFEW_DEBUG*
	If set, print the kernel's reasons for refusing a BPF program.

# FILES

_@SYSCONFDIR@/curfew/policy.yaml_
	The policy of *curfew.service*.

_/var/log/curfew/events.jsonl_
	The events of *curfew.service*.

_@DATADIR@/doc/curfew/README.md_
	The full manual, with its contents at the end.

_@DATADIR@/doc/curfew/examples/_
	Policies, Prometheus alert rules and a Grafana dashboard.

_/run/curfew/control.sock_
	The default control socket. Only root may use it.

# EXAMPLES

See what a process waits for, then give its database calls 150 ms:

```
curfew sockets --pid 4242
curfew attach --pid 4242 --to :3306 --response 150ms
```

# SEE ALSO

*curfew-policy*(5), *systemctl*(1), *ss*(8)
