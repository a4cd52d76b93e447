"""A site that hides all it can, and an ordinary user who is new there.

Slurm hides nothing from root, and holds it to no group's restriction.
"""

import contextlib
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.project import Project, wait_until, write
from tests.python_copy import python_for
from tests.real_parts import missing
from tests.slurm.sandbox import running_cluster

USER = "roost-test"
AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--init-groups"]
EVERYTHING = "accounts,events,jobs,nodes,partitions,reservations,usage,users"
_PLUGIN = """
function slurm_job_submit(job)
  if job.time_limit <= %d then return slurm.SUCCESS end
  slurm.log_user("Long jobs need approval")
  return slurm.ERROR
end
function slurm_job_modify() return slurm.SUCCESS end
"""


class Site:
    """The user's default account is `closed`. Tests may change the site, and put it back."""

    def __init__(self, conf):
        self.conf, self.folder = conf, conf.parent
        self._settings = conf.read_text()
        self.python = python_for(AS_USER, self.folder / "python")
        self.admin(f"sacctmgr -i add user {USER} Account=closed,project DefaultAccount=closed")
        self.admin(f"sacctmgr -i modify user {USER} where Account=closed set MaxSubmitJobs=0")

    def admin(self, command):
        env = os.environ | {"SLURM_CONF": str(self.conf)}
        return subprocess.check_output(command, shell=True, env=env, text=True)

    def hide(self, what, longest=None):
        """Sets PrivateData, and undoes all that `scontrol` has changed of the partitions.

        With `longest`, a submit plugin refuses a job of more minutes.
        """
        lines = [self._settings, f"PrivateData={what}" if what else ""]
        if longest:
            write(self.folder / "job_submit.lua", _PLUGIN % longest)
            lines.append("JobSubmitPlugins=lua")
        self.conf.write_text("\n".join([*lines, ""]))
        self.admin("scontrol reconfigure")
        wait_until(lambda: self.admin("sinfo -h -p gpu -t idle -o %D || true").strip() == "3")


@contextlib.contextmanager
def running_site():
    if os.getuid() or USER not in (user.pw_name for user in pwd.getpwall()):
        missing(f"it takes root, and a user {USER}, to be a site's administrator and its user")
    with running_cluster(accounting=True) as conf:
        yield Site(conf)


class Newcomer(Project):
    """Its `roost` runs as the user, who has no roost.toml and none of the tests' variables."""

    def __init__(self, site):
        super().__init__(Path(tempfile.mkdtemp(dir=site.folder)))
        self.site = site
        self.env = {
            "HOME": str(self.home),
            "USER": USER,
            "PATH": f"{self.folder}/bin:{site.python.parent}:/usr/local/bin:/usr/bin:/bin",
            "LD_LIBRARY_PATH": str(site.python.parents[1] / "lib"),
            "SLURM_CONF": str(site.conf),
            "ROOST_HOME": str(self.roost_home),
            "ROOST_CONFIG": self.env["ROOST_CONFIG"],
            "PIP_INDEX_URL": self.mirror.as_uri(),
            "DOCKER_HOST": f"unix://{self.folder}/no-engine",
        }

    def command(self, *argv):
        """Makes the user the owner of what the test has written, and the command theirs."""
        subprocess.run(["chown", "-hR", f"{USER}:", self.folder], capture_output=True)
        return [*AS_USER, *map(str, argv)]

    def _argv(self, arguments):
        argv = super()._argv(arguments)[len(self.launcher) + 1 :]
        return [*self.launcher, *self.command(self.site.python, *argv)]

    def lose(self, *programs, on_login_node=False):
        """Within a job, these fail as a program does that is not installed."""
        is_kept = "false" if on_login_node else '[ -z "$SLURM_JOB_ID" ]'
        for name in programs:
            script = f'{is_kept} || exit 127\nexec {shutil.which(name)} "$@"'
            write(self.folder / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
