"""Starts curfew and collects what it reports."""

import json
import signal

from .paths import CURFEW


def flags(**options):
    """Spell options as flags: True is a bare flag, None or False is left out, a list repeats."""
    words = []
    for name, value in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            for item in value if isinstance(value, list) else [value]:
                words += [flag, str(item)]
    return words


class Curfew:
    """An `attach`, a `run` or another command that is ready, with JSON events on `output`."""

    socket = None  # only a daemon has one

    def __init__(self, process, output):
        self.process = process
        self._output = output
        self.ready_line = process.stderr.wait_for("curfew: ready")

    @property
    def events(self):
        """The events so far."""
        return [json.loads(line) for line in list(self._output.lines) if line.startswith("{")]

    def wait_events(self, count):
        """Wait for at least `count` events, and return all so far."""
        self._output.wait(lambda lines: sum(line.startswith("{") for line in lines) >= count,
                          f"{count} events")
        return self.events

    def stop(self, number=signal.SIGINT):
        """End curfew as an operator would, and return all of its events."""
        self.process.signal(number)
        if status := self.process.finish():
            raise RuntimeError(f"curfew exited with {status}: {self.process.stderr.text}")
        return self.events


def attach(sandbox, *targets, prefix=(), spawn=None, **options):
    """Run `curfew attach --json` on clients or pids, and return once it is in force.

    `options` become flags, `prefix` is a command that will start curfew, and `spawn` holds
    arguments for `Sandbox.spawn`.
    """
    pids = [getattr(target, "pid", target) for target in targets]
    arguments = flags(pid=pids, **{"json": True} | options)
    process = sandbox.spawn(*prefix, CURFEW, "attach", *arguments, **(spawn or {}))
    return Curfew(process, process.stdout)


def invoke(sandbox, *arguments, env=None, **options):
    """Run a curfew command to its end, and return the finished process."""
    process = sandbox.spawn(CURFEW, *arguments, *flags(**options), env=env)
    process.finish()
    return process
