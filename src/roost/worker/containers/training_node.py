"""What srun starts on each node for `roost train` in a container job: `RECIPE ARGV...`.

It becomes a new container of the job's image that runs ARGV, on the node's own network.
"""

import os
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.container.base import Network
from roost.executors.container.client import Progress
from roost.executors.container.images import Images, WantedImage
from roost.executors.container.runtimes import choose_runtime
from roost.executors.environment import select
from roost.store.files import read_when_there
from roost.training.container import OF_THE_NODE, StepContainer
from roost.worker.containers.gpus import with_gpus
from roost.worker.containers.training import Recipe


def main(recipe_file: str, program: str, *arguments: str) -> None:
    recipe = msgspec.json.decode(read_when_there(Path(recipe_file)), type=Recipe)
    step = StepContainer.find(os.environ)
    assert step
    runtime = choose_runtime(recipe.runtime, os.environ)
    if not runtime.host_network and os.environ["SLURM_STEP_NUM_NODES"] != "1":
        fault = "its engine has a network of its own, where ranks on several nodes cannot meet"
        raise RoostError(f"{runtime.name}: {fault}; use another container runtime")
    image = recipe.container.image
    if not runtime.shares_images:
        image = Images(runtime, Path(recipe.cache), Progress()).get(WantedImage(image))
    container = replace(
        recipe.container,
        role=f"train-{os.environ['SLURM_STEP_ID']}-{os.environ['SLURM_PROCID']}",
        image=image,
        entrypoint=program,
        arguments=arguments,
        cwd=step.cwd,
        env=step.env | select(os.environ, [*OF_THE_NODE, "ROOST_TRAIN_TOKEN"]),
        ports=(),
        network=Network("host"),
    )
    launch = runtime.launch(with_gpus(container, os.environ, lambda _: None))
    with launch.prepared() as (argv, fds):
        for fd in fds:
            os.set_inheritable(fd, True)
        os.execvpe(argv[0], argv, launch.env)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except RoostError as error:
        sys.exit(error.report())
    except OSError as error:
        sys.exit(f"roost: cannot start the job's container: {error}")
