"""A real rootless Docker engine, run as the user of a `Site`.

Like any rootless engine it has a network namespace of its own, in which bridges work. The usual way
out of it needs /dev/net/tun, which may be closed to users, so socat carries single ports instead.
"""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.project import wait_until, write
from tests.real_parts import program

_ROOTLESS = "--copy-up=/etc --copy-up=/run --propagation=rslave"
# What a system engine keeps in /run is root's, and the copy of /run has links to it.
_START = 'rm -f /run/docker /run/containerd /run/xtables.lock; exec "$@"'
# Without forwarding, bridges are kept apart as iptables would keep them.
_PREPARE = 'ip link set lo up && echo 0 >/proc/sys/net/ipv4/ip_forward && exec "$@"'
_OWN_NETWORK = ["unshare", "--net", "sh", "-c", _PREPARE, "-"]


class DockerEngine:
    """`address` is its DOCKER_HOST, and `pid` its daemon's."""

    def __init__(self, site, stack):
        self._site, self._stack, self._carried = site, stack, set()
        self._folder = Path(tempfile.mkdtemp(prefix="docker-engine-", dir=site.folder))
        self.address = f"unix://{self._folder}/docker.sock"
        programs = Path(program("dockerd", "docker-engine")).parent
        self._env = site.env | {
            "PATH": f"{programs}:{site.env['PATH']}",
            "XDG_RUNTIME_DIR": str(self._folder),
            "XDG_DATA_HOME": str(self._folder / "data"),
        }
        self._client = program("docker", "docker-engine")
        if not (link := site.folder / "bin/docker").exists():
            link.symlink_to(self._client)
        config = write(self._folder / "daemon.json", "{}")
        site.hand_over(self._folder)
        stack.callback(site.remove, self._folder)
        daemon = self._start(
            *(program("rootlesskit", "docker-engine"), f"--state-dir={self._folder}/kit"),
            *(*_ROOTLESS.split(), "sh", "-c", _START, "-", *_OWN_NETWORK),
            *("dockerd", "--rootless", f"--config-file={config}", "--iptables=false"),
            f"--host={self.address}",
            *("--ip-forward=false", f"--userland-proxy-path={programs}/docker-proxy"),
        )
        wait_until(lambda: daemon.poll() is not None or self.call("ps", check=False))
        assert daemon.poll() is None, (self._folder / "log").read_text()
        self.pid = int((self._folder / "docker.pid").read_text())

    def call(self, *arguments, check=True):
        return self._site.call(self._client, f"--host={self.address}", *arguments, check=check)

    def leftovers(self):
        """Its containers, volumes and networks."""
        listings = ("ps --all", "volume ls", "network ls --filter=type=custom")
        return [name for one in listings for name in self.call(*one.split(), "--quiet").split()]

    def let_in(self, port):
        """Makes a port of the machine's loopback appear on the engine's."""
        self._carry(port, listening=self._entering(), serving=[])

    def let_out(self, port):
        """Makes a port that the engine publishes appear on the machine's loopback."""
        self._carry(port, listening=[], serving=self._entering())

    def _entering(self):
        return ["nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]

    def _carry(self, port, listening, serving):
        if port in self._carried:
            return
        self._carried.add(port)
        link, socat = self._folder / f"port-{port}", program("socat")
        self._start(*serving, socat, f"UNIX-LISTEN:{link},fork", f"TCP:127.0.0.1:{port}")
        listen = f"TCP-LISTEN:{port},bind=127.0.0.1,backlog=64,fork"
        listener = self._start(*listening, socat, listen, f"UNIX-CONNECT:{link}")
        table = Path(f"/proc/{listener.pid}/net/tcp")
        wait_until(
            lambda: (
                link.exists()
                and os.path.samefile(f"/proc/{listener.pid}/exe", socat)
                and f":{port:04X} 00000000:0000 0A" in table.read_text()
            )
        )

    def _start(self, *argv):
        with (self._folder / "log").open("ab") as log:
            process = subprocess.Popen(
                [*self._site.prefix, *argv], env=self._env, cwd="/", stdout=log, stderr=log
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        return process
