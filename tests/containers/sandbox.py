"""Real rootless container runtimes, and images built from local files on a loopback registry.

Under root, everything runs as the ordinary user `roost-test`, whom `.ci/parts/containers` makes.
To use it elsewhere, import the fixtures `container_site` and `podman` (or `apptainer`, or `boxed`).
"""

import contextlib
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

import roost
from tests.containers import images
from tests.containers.docker_engine import DockerEngine
from tests.ports import free_port
from tests.project import Project, wait_until, write
from tests.python_copy import python_for
from tests.real_parts import PARTS, missing, program

# No test may reach a network, and a private one needs /dev/net/tun, which may be closed to users.
_CONTAINERS_CONF = """
    [containers]
    default_ulimits = []
    netns = "none"
    [engine]
    cgroup_manager = "cgroupfs"
    events_logger = "file"
    runtime = "runc"
"""
_ENROOT = PARTS / "enroot/bin/enroot"
_OF_THE_SITE = re.compile(r"^catatonit -P$|docker-registry serve |^(?!.*-shim).*/docker-engine-")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Site:
    """`prefix` runs a command as the user, `env` configures the runtimes, `python` has Roost."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.uid, self.gid, self.prefix = os.getuid(), os.getgid(), []
        if self.uid == 0:
            try:
                user = pwd.getpwnam("roost-test")
            except KeyError:
                missing("there is no user roost-test to run rootless containers as")
            self.uid, self.gid = user.pw_uid, user.pw_gid
            self.prefix = ["setpriv", f"--reuid={self.uid}", f"--regid={self.gid}", "--init-groups"]
        (folder / "run").mkdir(mode=0o700)
        storage = f'[storage]\ndriver = "vfs"\nrootless_storage_path = "{folder}/store"\n'
        self.env = {
            "HOME": str(folder),
            "USER": pwd.getpwuid(self.uid).pw_name,
            "PATH": f"{folder}/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin",
            "DOCKER_HOST": f"unix://{folder}/no.sock",  # never the machine's own engine
            "XDG_RUNTIME_DIR": f"{folder}/run",
            "CONTAINERS_CONF": str(write(folder / "containers.conf", _CONTAINERS_CONF)),
            "CONTAINERS_STORAGE_CONF": str(write(folder / "storage.conf", storage)),
        }
        (folder / "bin").mkdir()
        program("podman")
        self.hand_over(folder)
        self.python = self._python()
        self.docker, self._registry_ports = None, []
        self.registry = self.start_registry()
        self._pushed = set()
        stack.callback(self._stop_podman)

    def hand_over(self, folder):
        """Makes the user the owner of what the test has written."""
        if self.prefix:
            owner = f"{self.uid}:{self.gid}"
            subprocess.run(["chown", "-hR", "--from=0", owner, folder], capture_output=True)

    def call(self, *argv, check=True):
        done = subprocess.run(
            [*self.prefix, *map(str, argv)], env=self.env, cwd="/", capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def start_registry(self, auth=""):
        """Its address. Its log, with a line for each request, is `registry_log(address)`."""
        self._registry_ports.append(port := free_port())
        config = f"""
            version: 0.1
            storage: {{filesystem: {{rootdirectory: {self.folder}/registry-{port}}}}}
            http: {{addr: "127.0.0.1:{port}"}}
            {auth}
        """
        file = write(self.folder / f"registry-{port}.yml", config)
        with self.registry_log(f"127.0.0.1:{port}").open("wb") as log:
            argv = [*self.prefix, program("docker-registry"), "serve", file]
            server = subprocess.Popen(argv, stdout=log, stderr=subprocess.DEVNULL)
        self._stack.callback(server.wait)
        self._stack.callback(server.kill)
        wait_until(lambda: listens(port))
        return f"127.0.0.1:{port}"

    def registry_log(self, address):
        return self.folder / f"{address}.log"

    def image(self, kind="busybox", name="", changes=(), registry="", login=""):
        """The name of an image that only the registry has. `kind` is a function of `images`."""
        reference = f"{registry or self.registry}/{name or kind}:1"
        if reference not in self._pushed:
            archive = self.folder / f"{kind}.tar"
            if not archive.exists():
                images.pack(kind, archive)
            options = [f"--change={change}" for change in (f"LABEL name={name}", *changes)]
            self.call("podman", "import", *options, archive, reference)
            self.push(reference, *([f"--creds={login}"] if login else []))
            self._pushed.add(reference)
        return reference

    def push(self, reference, *options):
        """Moves an image from Podman's store to its registry."""
        # Enroot first asks for a manifest of no format, and this registry then hides OCI's.
        self.call("podman", "push", "--tls-verify=false", "--format=v2s2", *options, reference)
        self.call("podman", "rmi", reference)

    def offer(self, runtime):
        if runtime != "podman":  # The site cannot do without that one.
            getattr(self, f"offer_{runtime}")()

    def offer_apptainer(self):
        if not (link := self.folder / "bin/apptainer").exists():
            real = Path(program("apptainer", "apptainer"))
            if not self._can_read(real):
                missing(f"{real} is out of the reach of an ordinary user")
            link.symlink_to(real)
            self.env["PATH"] += f":{real.parent}"

    def offer_enroot(self):
        """Enroot has no package, so it may be missing where every other part is installed."""
        if not (link := self.folder / "bin/enroot").exists():
            if not (real := Path(os.environ.get("ROOST_TEST_ENROOT") or _ENROOT)).exists():
                pytest.skip(f"Enroot is not built: there is no {real}")
            link.symlink_to(real)

    def offer_docker(self):
        self.docker = self.docker or DockerEngine(self, self._stack)
        self.env["DOCKER_HOST"] = self.docker.address
        for port in self._registry_ports:
            self.docker.let_in(port)

    def leftovers(self):
        """The engines' containers, half-made ones included, volumes, secrets and networks."""
        listings = ("ps --all --external", "volume ls", "secret ls", "network ls")
        return [
            name
            for listing in listings
            for name in self.call("podman", *listing.split(), "--quiet").split()
            if name != "podman"  # its default network
        ] + (self.docker.leftovers() if self.docker else [])

    def processes_with(self, word=""):
        """The command lines of this site's Roosts, runtimes and containers.

        Other sites have the same user, so a process counts by its mention of this one's folder.
        """
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                line = (process / "cmdline").read_text(errors="replace").replace("\0", " ").strip()
                is_wanted = line and word in line and not _OF_THE_SITE.search(line)
                if is_wanted and any(
                    self.folder.name.encode() in (process / name).read_bytes()
                    for name in ("cmdline", "mountinfo", "environ")
                ):
                    found.append(line)
        return found

    def remove(self, folder):
        self.call("podman", "unshare", "rm", "-rf", folder, check=False)
        shutil.rmtree(folder, ignore_errors=True)

    def _can_read(self, path):
        return subprocess.run([*self.prefix, "test", "-r", path], check=False).returncode == 0

    def _python(self):
        """The one that runs the tests may be in root's home, and is then copied."""
        sources = [Path(roost.__file__).parents[1], Path(sysconfig.get_path("purelib"))]
        if all(map(self._can_read, [sys.executable, *sources])):
            return sys.executable
        self.env["LD_LIBRARY_PATH"] = str(self.folder / "python/lib")
        return str(python_for(self.prefix, self.folder / "python"))

    def _stop_podman(self):
        self.call("podman", "rm", "--all", "--force", "--time=0", check=False)
        self.call("podman", "unshare", "rm", "-rf", self.folder / "store", check=False)
        with contextlib.suppress(OSError, ValueError):
            os.kill(self.pause_process(), signal.SIGKILL)

    def pause_process(self):
        return int((self.folder / "run/libpod/tmp/pause.pid").read_text())


class BoxedProject(Project):
    """Its `roost` runs as the site's user. Containers see `shared` at /shared, if they mount it."""

    def __init__(self, site, runtime):
        super().__init__(Path(tempfile.mkdtemp(prefix="project-", dir=site.folder)))
        self.site, self.runtime = site, runtime
        self.entry = ["-m", "roost"]
        self.shared = self.folder / "shared"
        self.shared.mkdir(mode=0o777)
        self.shared.chmod(0o777)
        own = ("HOME", "ROOST_HOME", "ROOST_CONFIG", "ROOST_ACTIONS_URL", "SLURM_CONF")
        self.env = site.env | {name: self.env[name] for name in own if name in self.env}
        self.config("")

    def config(self, text="", containers=""):
        """`containers` holds more keys of that table."""
        super().config(f'[containers]\nruntime = "{self.runtime}"\n{containers}\n{text}')

    def git(self, *arguments):
        return super().git("-c", "safe.directory=*", *arguments)

    def _argv(self, arguments):
        self.site.hand_over(self.folder)
        return [*self.site.prefix, self.site.python, *self.entry, *map(str, arguments)]

    def close(self):
        super().close()
        self.site.remove(self.folder)


@pytest.fixture(scope="session")
def container_site():
    folder = Path(tempfile.mkdtemp(prefix="box-"))  # short, since it holds sockets
    folder.chmod(0o755)
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield Site(folder, stack)


def _project(site, runtime):
    site.offer(runtime)
    with contextlib.closing(BoxedProject(site, runtime)) as project:
        yield project


def only_on(*runtimes):
    """Runs a test that takes `boxed` on these alone, where the others would show nothing more."""
    return pytest.mark.parametrize("boxed", runtimes, indirect=True)


@pytest.fixture
def podman(container_site):
    yield from _project(container_site, "podman")


@pytest.fixture
def apptainer(container_site):
    yield from _project(container_site, "apptainer")


@pytest.fixture
def enroot(container_site):
    yield from _project(container_site, "enroot")


@pytest.fixture(params=["apptainer", "enroot"])
def daemonless(request, container_site):
    """A project for each runtime that has no engine."""
    yield from _project(container_site, request.param)


@pytest.fixture
def docker(container_site):
    yield from _project(container_site, "docker")


@pytest.fixture(params=["podman", "docker"])
def engine(request, container_site):
    """A project for each runtime that has Docker's command line."""
    yield from _project(container_site, request.param)


@pytest.fixture(params=["podman", "docker", "apptainer", "enroot"])
def boxed(request, container_site):
    """A project for each runtime in turn."""
    yield from _project(container_site, request.param)
