"""One connection: the system's ssh, from its start to the far side's greeting."""

import os
import re
import select
import shlex
import signal
import subprocess
import time
from contextlib import suppress

import msgspec

from roost import __version__
from roost.ansi import printable
from roost.errors import RoostError
from roost.remote import ENTRY
from roost.remote.greeting import FOUND, MARK, PROTOCOL, Hello
from roost.remote.link import CHUNK, Link
from roost.remote.settings import Remote, ssh_command
from roost.store.files import write_fully

_SSH_FAILED = 255
_NOT_A_PROGRAM = (126, 127)  # a shell's exit codes
_REFUSALS = re.compile(r"Permission denied \(|Too many authentication|Host key verification")
_LOGIN_SECONDS, _LOGIN_SECONDS_AT_A_TERMINAL = 60, 300  # A second factor takes a while.
_MOST_LINES = 6


class UnreachableError(RoostError):
    """No connection came about, but a later one may."""


class Connection:
    """An ssh process. With `shows_login`, what it says while it logs in is shown at once."""

    def __init__(self, name: str, remote: Remote, shows_login: bool) -> None:
        self._name, self._remote, self._shows_login = name, remote, shows_login
        self._output = self._complaints = b""
        self.has_greeted = False
        argv = [*ssh_command(), "-T", remote.host, _far_command(remote.roost)]
        pipe = subprocess.PIPE
        try:
            self._ssh = subprocess.Popen(
                argv, 0, stdin=pipe, stdout=pipe, stderr=pipe, preexec_fn=_ignore_ctrl_c
            )
        except OSError as error:
            hint = "install OpenSSH's client, or name another in ROOST_SSH"
            raise RoostError(f"cannot start {argv[0]}: {error.strerror}; {hint}") from None
        assert self._ssh.stdin and self._ssh.stdout and self._ssh.stderr
        self._pipes = (self._ssh.stdin, self._ssh.stdout, self._ssh.stderr)
        self._writer, self._reader, errors = (each.fileno() for each in self._pipes)
        self.error_fds = [errors]  # to be watched for `read_errors`, and empty once it has ended

    def open(self, hello: Hello, link: Link) -> bool:
        """Log in, and put the link on this connection. False if the holder is not there."""
        protocol, _, release = self._next_line().partition(" ")
        if protocol != PROTOCOL:
            fault = f"{self._remote.host} has Roost {printable(release)} with protocol"
            ours = f"this one is {__version__} with protocol {PROTOCOL}"
            raise self._needs_roost(f"{fault} {printable(protocol)}, and {ours}.")
        self.has_greeted, self._shows_login = True, False
        with suppress(BrokenPipeError):
            write_fully(self._writer, msgspec.json.encode(hello) + b"\n")
        if self._next_line() != FOUND:
            return False
        link.connect(os.dup(self._reader), os.dup(self._writer))
        return True

    def read_errors(self) -> None:
        if not (content := os.read(self.error_fds[0], CHUNK)):
            self.error_fds = []
        elif self._shows_login:
            write_fully(2, content)
        else:
            self._complaints = (self._complaints + content)[-CHUNK:]

    def close(self, seconds: float = 0) -> None:
        """End ssh, after this long for it to deliver what it has."""
        self._pipes[0].close()
        give_up = time.monotonic() + seconds
        while select.select([self._reader], [], [], max(0, give_up - time.monotonic()))[0]:
            if time.monotonic() > give_up or not self._read_output():
                break
        self._ssh.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._ssh.wait(1)
        self._ssh.kill()
        self._ssh.wait()
        for pipe in self._pipes:
            pipe.close()

    def _read_output(self, size: int = CHUNK) -> bool:
        try:
            content = os.read(self._reader, size)
        except BlockingIOError:
            return True
        self._output = self._output[-CHUNK:] + content
        return bool(content)

    def _next_line(self) -> str:
        seconds = _LOGIN_SECONDS_AT_A_TERMINAL if any(map(os.isatty, (0, 2))) else _LOGIN_SECONDS
        give_up = time.monotonic() + seconds
        size = 1 if self.has_greeted else CHUNK  # What follows the last line is the link's.
        while not (found := re.search(re.escape(MARK) + rb"(.*)\n", self._output)):
            left = max(0, give_up - time.monotonic())
            ready = select.select([*self.error_fds, self._reader], [], [], left)[0]
            if not left:
                hint = "see that ssh logs in, and that no login script waits for input"
                fault = f"{self._remote.host} did not start Roost in {seconds} s; {hint}"
                raise UnreachableError(fault + self._last_words())
            if set(ready) & set(self.error_fds):
                self.read_errors()
            elif ready and not self._read_output(size):
                raise self._failure()
        self._output = self._output[found.end() :]
        return found[1].decode(errors="replace")

    def _failure(self) -> RoostError:
        """Why ssh has ended too early."""
        with suppress(subprocess.TimeoutExpired):
            self._ssh.wait(5)
        while select.select(self.error_fds, [], [], 0)[0]:
            self.read_errors()
        host, code, words = self._remote.host, self._ssh.returncode, self._last_words()
        if self.has_greeted or code is None or code < 0 or code == _SSH_FAILED:
            # To try a refused login again could lock the account.
            kind = RoostError if _REFUSALS.search(words) else UnreachableError
            return kind(f"cannot connect to {host} by ssh{words and ':'}{words}")
        if code in _NOT_A_PROGRAM:
            roost = self._remote.roost
            place = f"at {roost}" if roost else "on PATH or in ~/.local/bin"
            return self._needs_roost(f"Roost is not installed on {host}: found none {place}.")
        fault = f"the Roost on {host} is incompatible: it is too old for --remote, or cannot start"
        return self._needs_roost(f"{fault} (exit code {code}).{words}")

    def _last_words(self) -> str:
        text = (self._complaints or self._output).decode(errors="replace")
        lines = [line for line in text.splitlines() if line.strip()][-_MOST_LINES:]
        return "".join(f"\n  {printable(line)}" for line in lines)

    def _needs_roost(self, fault: str) -> RoostError:
        from roost.remote.installing import how_to_install

        return RoostError(f"{fault}\n{how_to_install(self._name, self._remote)}")


def _far_command(roost: str) -> str:
    """A line that csh and fish read as sh does. It holds none of the user's arguments."""
    if not roost:
        script = f"command -v roost >/dev/null && exec roost {ENTRY}; "
        return shlex.join(["sh", "-c", f'{script}exec "$HOME/.local/bin/roost" {ENTRY}'])
    path = re.sub(r"^(~|\$HOME|\$\{HOME\})/", "", roost)
    program = '"$1"' if path == roost else '"$HOME/$1"'
    return shlex.join(["sh", "-c", f"exec {program} {ENTRY}", "sh", path])


def _ignore_ctrl_c() -> None:
    """Ssh stays in the foreground, where it can ask for a password, and must outlive Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # A shared connection has a handler.
