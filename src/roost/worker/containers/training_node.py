"""What srun starts on each node for `roost train` in a container job: `RECIPE ARGV...`.

It becomes a new container of the job's image that runs ARGV, on the node's own network. What
earlier steps changed in the job's container comes on its input, and is unpacked first.
"""

import os
import socket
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
from roost.worker.containers.layout import TRAINING_ROLE
from roost.worker.containers.training import Recipe

# It is `sh`, since the Python that ARGV names may itself be among the changes. tar cannot put a
# link in the place of a folder, so those are moved aside, and go with what was deleted.
_UNPACK = """
while IFS= read -r link && [ "$link" ]; do
  [ -L "$link" ] || [ ! -d "$link" ] || mv "$link" "$link.replaced"
done
unpack() {
  if command -v tar >/dev/null; then tar -xpof - -C /; else "$1" "$2" node.changes unpack; fi
}
said=$(unpack "$@" 2>&1) || export ROOST_TRAIN_COPY_FAULT="$(printf %.500s "${said:-tar failed}")"
cat >/dev/null
exec "$@"
"""


def main(recipe_file: str, program: str, *arguments: str) -> None:
    recipe = msgspec.json.decode(read_when_there(Path(recipe_file)), type=Recipe)
    step = StepContainer.find(os.environ)
    assert step
    if step.sender:  # It waits for every node, so this comes before anything that may fail.
        with socket.create_connection(step.sender) as link:
            link.sendall(os.environ["ROOST_TRAIN_TOKEN"].encode())
            os.dup2(link.fileno(), 0)
        program, arguments = "sh", ("-c", _UNPACK, "sh", program, *arguments)
    runtime = choose_runtime(recipe.runtime, os.environ)
    if not runtime.host_network and os.environ["SLURM_STEP_NUM_NODES"] != "1":
        fault = "its engine has a network of its own, where ranks on several nodes cannot meet"
        raise RoostError(f"{runtime.name}: {fault}; use another container runtime")
    image = recipe.container.image
    if not runtime.shares_images:
        image = Images(runtime, Path(recipe.cache), Progress()).get(WantedImage(image))
    container = replace(
        recipe.container,
        role=f"{TRAINING_ROLE}{os.environ['SLURM_STEP_ID']}-{os.environ['SLURM_PROCID']}",
        image=image,
        entrypoint=program,
        arguments=arguments,
        cwd=step.cwd,
        env=step.env | select(os.environ, [*OF_THE_NODE, "ROOST_TRAIN_TOKEN"]),
        ports=(),
        stdin="pipe" if step.sender else "none",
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
