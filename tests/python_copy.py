"""A Python for another user, since the one that runs the tests may be in root's home."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import roost
from tests.project import write


def python_for(as_user, copy):
    """A copy of this Python that has Roost. It needs `copy/lib` on LD_LIBRARY_PATH."""
    library = Path(sysconfig.get_path("stdlib"))
    unneeded = shutil.ignore_patterns("*-packages", "test", "config-*", "*.opt-?.pyc")
    shutil.copytree(library, copy / "lib" / library.name, ignore=unneeded)
    (copy / "bin").mkdir()
    shutil.copy(sys.executable, copy / "bin/python")
    for shared in library.parent.glob("libpython*.so*"):
        shutil.copy(shared, copy / "lib")
    sources = [Path(roost.__file__).parents[1], Path(sysconfig.get_path("purelib"))]
    for index, source in enumerate(sources):
        if subprocess.run([*as_user, "test", "-r", source], check=False).returncode:
            sources[index] = shutil.copytree(source, copy / f"library-{index}")
    write(copy / "lib" / library.name / "site-packages/roost.pth", "\n".join(map(str, sources)))
    return copy / "bin/python"
