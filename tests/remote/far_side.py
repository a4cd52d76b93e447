"""A real sshd on loopback, with a HOME, ROOST_HOME and roost.toml of its own behind it."""

import os
import pwd
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.ports import free_port
from tests.project import wait_until, write
from tests.python_copy import python_for
from tests.real_parts import missing, program
from tests.remote.network import Network
from tests.slurm.newcomer import AS_USER, USER

HOST = "far"


class Account:
    """Who logs in there. For root it is an ordinary user, who cannot read the client's files."""

    def __init__(self):
        self.sshd, keygen = program("sshd", "sshd"), program("ssh-keygen")
        self.name, self.launcher, self.python = pwd.getpwuid(os.getuid())[0], [], sys.executable
        if not os.getuid() and USER not in (user.pw_name for user in pwd.getpwall()):
            missing(f"there is no user {USER} for root to log in as")
        self.folder = Path(tempfile.mkdtemp(prefix="ssh-"))
        self.folder.chmod(0o755)
        self.libraries = os.environ.get("LD_LIBRARY_PATH", "")
        if not os.getuid():
            self.name, self.launcher = USER, AS_USER
            self.python = python_for(AS_USER, self.folder / "python")
            self.libraries = self.folder / "python/lib"
        for key in ("host-key", "key"):
            subprocess.run(
                [keygen, "-qt", "ed25519", "-N", "", "-f", self.folder / key], check=True
            )
        shutil.chown(self.folder / "host-key", self.name)


class FarSide:
    """`ssh` is a value for ROOST_SSH, with which HOST leads here through `network`."""

    def __init__(self, account):
        self._account, keys = account, account.folder
        self.folder = Path(tempfile.mkdtemp(dir=keys))
        self.home, self.roost_home = self.folder / "home", self.folder / "roost"
        self.program = self.script("bin/roost", f'exec {account.python} -m roost "$@"')
        self.login_script = self.write("home/.login-script", "")
        self.env = {
            "HOME": self.home,
            "PATH": f"{self.folder}/bin:{Path(account.python).parent}:/usr/bin:/bin",
            "LD_LIBRARY_PATH": account.libraries,
            "ROOST_HOME": self.roost_home,
            "ROOST_CONFIG": self.config(""),
        }
        port = free_port()
        variables = " ".join(f'"{name}={value}"' for name, value in self.env.items())
        settings = f"""
            ListenAddress 127.0.0.1:{port}
            HostKey {keys}/host-key
            AuthorizedKeysFile {keys}/key.pub
            PidFile none
            StrictModes no
            UsePAM no
            PasswordAuthentication no
            SetEnv {variables}
            ForceCommand cd; . {self.login_script}; exec ${{LOGIN_SHELL:-sh}} -c "$SSH_ORIGINAL_COMMAND"
            """
        argv = [account.sshd, "-D", "-f", self.write("sshd_config", settings)]
        self._sshd = subprocess.Popen([*account.launcher, *argv, "-E", self.folder / "sshd.log"])
        wait_until(lambda: _listens(port), 10)
        self.network = Network(port)
        client = f"""
            Host {HOST}
              HostName 127.0.0.1
              Port {self.network.port}
              User {account.name}
              IdentityFile {keys}/key
              IdentitiesOnly yes
              KexAlgorithms curve25519-sha256
              StrictHostKeyChecking no
              UserKnownHostsFile /dev/null
              LogLevel ERROR
            """
        self.ssh_config = write(keys / f"{self.folder.name}.config", client)
        self.ssh = shlex.join([program("ssh"), "-F", str(self.ssh_config)])

    def write(self, path, text):
        file = write(self.folder / path, text)
        for each in (file, *file.parents[: len(Path(path).parts)]):
            shutil.chown(each, self._account.name)
        return file

    def script(self, path, text):
        (file := self.write(path, f"#!/bin/sh\n{text}\n")).chmod(0o755)
        return file

    def config(self, text):
        return self.write("roost.toml", text)

    @property
    def mirror(self):
        (root,) = self.roost_home.glob("mirrors/*/tree/*")
        return root

    def processes(self):
        """All that came of a login here."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("ROOST_HOME") == str(self.roost_home):
                    found.append(process)
        return found

    def holders(self):
        """The processes that keep a far command's streams open, which alone listen on a socket."""
        lines = Path("/proc/net/unix").read_text().splitlines()
        rows = [line.split() for line in lines if "@roost-remote-" in line]
        listening = {f"socket:[{row[6]}]" for row in rows if int(row[3], 16)}
        return [process for process in self.processes() if listening & _open_files(process.pid)]

    def close(self):
        self.network.close()
        self._sshd.terminate()
        self._sshd.wait()
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()


def _listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def _open_files(pid):
    with suppress(OSError):
        return {os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()}
    return set()
