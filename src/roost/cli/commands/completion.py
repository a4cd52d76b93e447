"""`roost completion`: prints a completion script for a shell."""

import argparse

from roost.cli.commands import build_parser


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'For bash, add to ~/.bashrc: eval "$(roost completion bash)"'
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"))


def main(args: argparse.Namespace) -> int:
    import shtab

    parser = build_parser()
    (commands,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    for action in (action for command in commands.choices.values() for action in command._actions):
        if action.metavar in ("WORKFLOW", "FILE", "PATH", "DIR"):
            kind = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
            action.complete = kind
    print(shtab.complete(parser, args.shell))
    return 0
