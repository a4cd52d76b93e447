"""A machine with GPUs in name only, on which real Slurm and container runtimes run.

It is a private mount namespace, with a /dev and a /run of its own. Its network is the Docker
engine's, so that containers can be on it. NVML is the tests' stand-in. In place of NVIDIA's toolkit,
a hook, a CDI spec and a script put a file in /gpus for each GPU that they give.
"""

import json
import os
import stat
import subprocess
import tempfile
from pathlib import Path
from shlex import join

from tests.containers.sandbox import Site
from tests.nvml.stand_in import DRIVER_NOT_LOADED, Nvml
from tests.project import write
from tests.real_parts import missing
from tests.slurm.sandbox import running_cluster

NODES = ("local", "node1", "node2", "node3")
AMD_DEVICES = ("kfd", "dri/renderD128", "dri/renderD129")
_PRIVATE = """
    mount -t tmpfs -o mode=755 run /run
    mkdir /run/dev /run/cdi
    mount -t tmpfs -o mode=755 dev /run/dev
    cd /dev
    cp -aP null zero full random urandom tty ptmx fd stdin stdout stderr /run/dev
    for folder in pts shm; do mkdir /run/dev/$folder; mount --rbind $folder /run/dev/$folder; done
    mount --move /run/dev /dev
    echo ready; exec cat
"""
_HOOK = """
    #!/usr/bin/python3
    import json, pathlib, sys
    spec = json.loads(pathlib.Path(json.load(sys.stdin)["bundle"], "config.json").read_text())
    (folder := pathlib.Path(spec["root"]["path"], "gpus")).mkdir()
    env = dict(entry.split("=", 1) for entry in spec["process"]["env"])
    for name in env["NVIDIA_VISIBLE_DEVICES"].split(","):
        (folder / name).touch()
"""
_CLI = """
    #!/bin/bash
    [[ "$*" =~ --device=([^ ]+) ]] && names=${BASH_REMATCH[1]} && [[ "$*" = *--compute* ]] &&
      mkdir -p "${!#}/gpus" && cd "${!#}/gpus" && touch ${names//,/ }
"""


class GpuNode:
    """`site` and the cluster of `slurm_conf` run on it, as does a command after `enter`."""

    def __init__(self, stack):
        if os.getuid():
            missing("only root can make device files")
        argv = ["unshare", "--mount", "--propagation=private", "sh", "-ec", _PRIVATE]
        holder = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stack.enter_context(holder)
        assert holder.stdout.readline() == b"ready\n"
        self.root = Path(f"/proc/{holder.pid}/root")
        self.enter = ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"]
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="box-")))
        folder.chmod(0o755)
        self.site = site = Site(folder, stack)
        as_user = site.prefix
        site.prefix = [*self.enter, *as_user]
        self.hook = write(folder / "toolkit/nvidia-container-runtime-hook", _HOOK)
        self.hook.chmod(0o755)
        write(folder / "toolkit/nvidia-container-cli", _CLI).chmod(0o755)
        site.env["PATH"] = f"{self.hook.parent}:{site.env['PATH']}"
        self.nvml = Nvml(site.folder / "nvml", found := {})
        libraries = [found["LD_LIBRARY_PATH"], *filter(None, [site.env.get("LD_LIBRARY_PATH")])]
        site.env["LD_LIBRARY_PATH"] = ":".join(libraries)
        site.offer_docker()
        stack.callback(setattr, site, "prefix", site.prefix)  # for when the engine has gone
        self.enter.append(f"--net=/proc/{site.docker.pid}/ns/net")
        site.prefix = ["sh", "-c", f'exec {join(self.enter)} --wdns="$PWD" "$@"', "-", *as_user]
        # With 127.0.0.1 alone, getaddrinfo gives Slurm no address.
        subprocess.run([*self.enter, "ip", "addr", "add", "127.0.0.2/8", "dev", "lo"], check=True)
        self.slurm_conf = stack.enter_context(running_cluster(enter=self.enter))
        self.spec = self.root / "run/cdi/nvidia.json"

    def fit(self, vendor):
        """Takes out the GPUs that it had, and puts in this vendor's."""
        self.nvml.state.write_text("")
        self.spec.unlink(missing_ok=True)
        for name in (*AMD_DEVICES, "nvidiactl"):
            (self.root / "dev" / name).unlink(missing_ok=True)
        (self.root / "dev/dri").mkdir(exist_ok=True)
        for name in AMD_DEVICES if vendor == "amd" else ["nvidiactl"]:
            os.mknod(device := self.root / "dev" / name, stat.S_IFCHR, os.makedev(1, 3))
            device.chmod(0o666)
        if vendor == "amd":
            self.nvml.set("nvmlInitWithFlags", DRIVER_NOT_LOADED)
        else:
            self.list_for_cdi(Nvml.uuid(gpu, node) for gpu in range(4) for node in NODES)

    def list_for_cdi(self, names):
        def device(name):
            mount = {"hostPath": "/dev/null", "containerPath": f"/gpus/{name}", "options": ["bind"]}
            return {"name": name, "containerEdits": {"mounts": [mount]}}

        spec = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": [*map(device, names)]}
        self.spec.write_text(json.dumps(spec))
