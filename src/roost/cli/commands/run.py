import argparse

from roost.cli import arguments, preparing, watching
from roost.cli.display.style import Pen
from roost.config import load_config
from roost.coordinator.loading import choose
from roost.runs import lifecycle
from roost.store.home import Home
from roost.store.secrets import obtain_secrets

add_arguments = arguments.add_workflow_options


def main(args: argparse.Namespace) -> int:
    arguments.hide_secret_arguments(args)
    home, config = Home.locate(), load_config()
    options = arguments.run_options(args, config)
    home.prepare()
    selection = preparing.select(args, home, options)
    secrets = obtain_secrets(args.secret, args.secret_file)
    event, snapshot = selection.freeze(home)
    chosen = [
        choose(workflow, event, options, dict(args.input), lifecycle.numbers_for(home, event, path))
        for path, workflow in selection.loaded.workflows.items()
    ]
    previews = [
        job for each in chosen for job in preparing.preview(selection, each, options, config)
    ]
    warnings = preparing.find_forewarnings(selection, previews, secrets, config)
    preparing.print_forewarnings(Pen(watching.messages_stream(args)), warnings)

    root, listed, loaded = (
        selection.repository.root,
        [*chosen, *selection.left_out],
        selection.loaded,
    )
    record = lifecycle.new_record(home, config, root, event, listed, loaded, options, snapshot)
    owned = lifecycle.create_run(
        home, config, record, loaded, lifecycle.run_secrets(secrets, config)
    )
    return watching.start(owned, args)
