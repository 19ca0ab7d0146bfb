"""A shell in a tmux of its own, for programs that take over the screen."""

import shlex

from .process import wait_until


class Terminal:
    def __init__(self, sandbox, columns=120, lines=12):
        self._sandbox = sandbox
        self._socket = sandbox.directory / "tmux"
        sandbox.spawn("tmux", "-u", "-f", "/dev/null", "-S", self._socket, "new-session", "-d",
                      "-x", columns, "-y", lines, "sh", cgroup="terminal",
                      env={"LC_ALL": "C.UTF-8"}).wait()

    def tmux(self, *arguments):
        return self._sandbox.run("tmux", "-u", "-S", self._socket, *arguments)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def start(self, *argv):
        """Type a command. Once it ends, the shell prints `status N, terminal as it was`."""
        self.press("-l", "clear\n")
        wait_until(lambda: "status" not in self.tmux("capture-pane", "-p"), "a clear screen")
        self.press("-l", f'clear; was=$(stty -g); trap : INT; {shlex.join(map(str, argv))}; '
                   'echo status $?, terminal $(test "$was" = "$(stty -g)" && echo as it was)\n')

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def ask(self, variable):
        return self.tmux("display-message", "-p", f"#{{{variable}}}").strip()

    def wait_for(self, text):
        """Return the screen's lines once they hold `text`."""
        screen = ""

        def shows_text():
            nonlocal screen
            screen = self.tmux("capture-pane", "-p")
            return text in screen

        try:
            wait_until(shows_text, repr(text), pause=0.1)
        except TimeoutError as error:
            raise TimeoutError(f"{error} on this screen:\n{screen}") from None
        return screen.splitlines()
