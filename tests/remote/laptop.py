"""A project whose commands go to a far side."""

import fcntl
import json
import os
import select
import subprocess
import termios

from tests.project import ROOST, Project, wait_until
from tests.remote.far_side import HOST


class Laptop(Project):
    """Every command gets `--remote`, unless `remote` is None. The trace is on the far side."""

    def __init__(self, folder, far):
        super().__init__(folder)
        self.far, self.remote = far, HOST
        self.trace_file = far.write("trace", "")
        self.env["ROOST_SSH"] = far.ssh

    def _argv(self, arguments):
        option = [f"--remote={self.remote}"] if self.remote is not None else []
        return super()._argv([arguments[0], *option, *arguments[1:]])

    def locally(self, *arguments):
        done = subprocess.run(
            [*ROOST, *arguments], cwd=self.root, env=self.env, capture_output=True, timeout=120
        )
        return json.loads(done.stdout)

    def start_at_terminal(self, *arguments):
        terminal = Terminal(self._argv(arguments), self.root, self.env | {"TERM": "xterm"})
        self.started.append(terminal.process)
        return terminal


class Terminal:
    """A command on a pseudo-terminal of 30 rows and 100 columns."""

    def __init__(self, argv, cwd, env):
        self.fd, inner = os.openpty()
        termios.tcsetwinsize(self.fd, (30, 100))
        self._shown = b""
        self.process = subprocess.Popen(
            argv,
            cwd=cwd,
            env={name: value for name, value in env.items() if name not in ("COLUMNS", "LINES")},
            stdin=inner,
            stdout=inner,
            stderr=inner,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self._inner = inner  # While it is open, reading never fails.

    @property
    def shown(self):
        while select.select([self.fd], [], [], 0)[0]:
            self._shown += os.read(self.fd, 1 << 16)
        return self._shown.decode(errors="replace")

    def expect(self, text):
        wait_until(lambda: text in self.shown, 30, lambda: self.shown[-3000:])

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def wait(self):
        wait_until(lambda: self.shown and self.process.poll() is not None, 30, lambda: self.shown)
        return self.process.returncode
