"""Who runs Roost, and where their runs are kept. Quick to import, for a remembered `check`."""

import os


def login_name() -> str:
    return os.environ.get("USER") or os.environ.get("LOGNAME") or f"user-{os.getuid()}"


def roost_home() -> str:
    if named := os.environ.get("ROOST_HOME"):
        return os.path.abspath(os.path.expanduser(named))
    from platformdirs import user_data_dir

    return user_data_dir("roost")
