"""Who runs Roost, on which node and with which home. Quick to import, for a remembered `check`."""

import os


def login_name() -> str:
    return os.environ.get("USER") or os.environ.get("LOGNAME") or f"user-{os.getuid()}"


def node_name() -> str:
    """This machine's name, as Slurm has it if this process is in one of its jobs."""
    return os.environ.get("SLURMD_NODENAME") or os.uname().nodename


def roost_home() -> str:
    if named := os.environ.get("ROOST_HOME"):
        return os.path.abspath(os.path.expanduser(named))
    from platformdirs import user_data_dir

    return user_data_dir("roost")
