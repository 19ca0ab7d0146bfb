curfew-policy(5)

# NAME

curfew-policy - which connections get which deadlines

# SYNOPSIS

_@SYSCONFDIR@/curfew/policy.yaml_

# DESCRIPTION

A policy is one YAML file, or a directory whose _\*.yaml_ and _\*.yml_ files are
read in byte order of their names. *curfew check* validates it.

*version*
	1, which is also the default.

*defaults*
	Keys that every rule inherits: any but *name* and *match*.

*rules*
	A list. The first rule that matches a connection is its rule. That is
	decided when the process connects, and again at each reload.

*budgets*
	A list of maps, each with a *name*, a *total* and a *chain* of hops, the
	outermost first. A hop has a *rule* and its *attempts*.
	*curfew check* fails unless each hop's deadline times its attempts fits inside
	the hop above.

Anchors, aliases and *<<* merges work. Top-level keys that start with *x-* are
ignored.

# RULES

*name*
	Unique in the policy. The default is rule-1, rule-2, and so on.

*match*
	One or more selectors. Every one must hold; a list means any of its values.

*service*
	The caller's name in events and metrics. The default comes from its unit, its
	container, its jar or main class, or its executable.

*mode*
	*enforce* (the default), *observe* (report only), or *ignore* (leave alone,
	and try no later rule).

*protocol*
	*auto* (the default) recognises *http*, *http2*, *tls*, *redis*, *mysql* and
	*postgres* on any port. Naming one tries only that one and TLS. With *opaque*,
	whatever was sent last is a request.

*commands*
	A map from a Redis command, or an HTTP method, path or both, to the duration
	that takes the place of *response* for it, or to *off*. In a path, \* stands
	for any text, or between two slashes for one segment:
	{KEYS: 2s, "GET /reports/\*": 30s}.

*cancel*
	{after: _DURATION_, credentials: _FILE_} stops a SQL statement on the server
	when its reply has not begun by then, and the connection survives. MySQL needs
	the file, which has user= and password= lines and is open to root alone.

*show_stack*
	*true* puts the frames that opened the connection in its events.

*replay*
	*auto* (the default) stops a client's silent resend of an aborted write: the
	same HTTP request in clear, or a JVM thread's immediate reconnect under TLS.
	*deny* refuses that reconnect for every runtime and protocol. *allow* stops
	nothing.

# DEADLINES

Each takes a duration, or *off* to drop one that it would inherit. None has a
default.

*connect*
	From the first SYN until the connection is established.

*response*
	From the last byte of a request until the first byte of its reply.
	{adaptive: {min: 5ms, max: 300ms}} follows twice the peer's recent 99th
	percentile, starting at *max*.

*total*
	From the first byte of a request until the last byte of its reply.

*read*
	From a thread blocking on this one socket until data arrives. Event loops
	never block that way. It hooks every system call on the host.

*ack*
	From sent data going unacknowledged until the peer acknowledges anything.

*write*
	As *ack*, and also while data is queued behind the peer's closed window.

*transaction*
	From the start of a SQL transaction until its end.

*idle*
	From the end of an exchange until the next payload either way.

*max_age*
	From the connection's start. It acts only between exchanges.

*slow*
	Report replies that take this long to begin, and abort nothing.

*keepalive*
	Turn on TCP keepalive after this much silence, in whole seconds up to 9h,
	unless the application set its own.

In TLS and unknown protocols, a one-way sender looks like an unanswered caller.
So a *to* that names a port states that the peer answers all that is sent, and
any wider rule applies *response* and *total* only to connections that it
recognises as request and reply. A long poll is timed like any other call: try
a rule with *mode: observe* first. _@DATADIR@/doc/curfew/protocols.md_ says
what each deadline sees in each protocol.

# FAILING FAST

These apply to each service and peer apart. A refused connect gets ECONNREFUSED.
A refused request never leaves, and its idle connection is aborted.

*breaker*
	*on*, or a map. It opens when *failure_rate* (50%) or *slow_rate* of at least
	*min_calls* (20) calls in *window* (10s) fail or are *slow*, or after
	*consecutive_failures*. After *open_for* (5s) one call probes the peer.
	Timeouts, failed connects and resets are failures; with *http_5xx: on*, so is
	such a status.

*fallback*
	An IP address and port for new connections while the breaker is open. Not for
	a database that takes writes.

*max_connections*, *max_in_flight*
	The most connections, and unanswered requests, at once.

*connect_rate*, *request_rate*
	Such as 100/s, 30/m or 5/10s. One period's worth may come at once.

# SELECTORS

*to*
	The destination that the application dialled.

*exe*
	The executable's file name, or its full path if the value has a slash, with
	symbolic links followed.

*comm*
	The process's name, as *ps -o comm* shows it.

*cmdline*
	The whole command line, with its arguments joined by spaces.

*user*
	The effective user, by name or id.

*pid*
	That process, if it was running when the policy was loaded; not its
	children.

*cgroup*
	A cgroup v2 path, and every cgroup below it.

*unit*
	A systemd service, scope or slice. A bare name is a service.

*container*
	A container's id (12 digits or more), or its name under runc, LXC or
	systemd-nspawn.

*stack*
	A frame in the Java or Go call stack that opened the connection, such as
	org.mariadb.jdbc.\*. A stack that cannot be read matches nothing.

In all but *to*, *user* and *pid*, \* stands for any text and ? for one byte.
Quote a value that starts with \*, : or [.

# VALUES

A duration needs a unit: 250us, 150ms, 1.5s, 5m, 1h, 7d, 1m30s.

A destination is an address, a network or a host name, a port or a range of
ports, or one of each:

```
10.0.0.9:3306   [::1]:6379   10.0.0.0/8   db.internal:3306
:443   :8000-8100
```

::/0 matches every address, IPv4 too. Host names are looked up again in the
background, and keep their last answer when that fails.

# EXAMPLE

```
version: 1
defaults: {connect: 3s, ack: 20s}
rules:
  - name: orders-db
    match: {unit: orders, to: "db.internal:3306"}
    response: 1500ms
  - name: caches
    match: {to: [":6379", ":11211"]}
    mode: observe
    response: 50ms
```

_@DATADIR@/doc/curfew/examples/safety-net.yaml_ protects a whole host from dead
peers.

# SEE ALSO

*curfew*(8)
