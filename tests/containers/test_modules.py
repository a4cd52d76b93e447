"""What a container gets of the modules that are loaded on its host."""

from tests.executors.test_environment import LMOD
from tests.project import write
from tests.real_parts import program


def test_a_container_gets_a_default_modules_settings_and_not_its_paths(apptainer):
    modules = apptainer.folder / "modules"
    write(modules / "mpi.lua", 'setenv("MPICC", "/sw/mpicc"); setenv("FI_PROVIDER", "cxi")')
    write(apptainer.home / ".profile", f". {program(LMOD)}; module use {modules}; module load mpi")
    apptainer.config("[[runner]]\nname = 'box'\nsetup = 'export DATA=/data'")
    apptainer.steps(
        '- run: echo "got [$MPICC] $FI_PROVIDER $DATA"', f"container: {apptainer.site.image()}"
    )
    assert "got [] cxi /data" in apptainer.roost("run").output
