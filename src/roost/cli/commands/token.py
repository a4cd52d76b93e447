"""`roost token`: makes, lists and revokes the server's named tokens."""

import argparse

from roost.cli import arguments
from roost.store.home import Home
from roost.times import timestamp


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A running server sees each change at once."
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def add_action(name: str, summary: str) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=summary, description=summary)

    create = add_action("create", "make a token, and print it this once")
    create.add_argument("name", metavar="NAME", help="the actor of the runs that it starts")
    create.add_argument(
        "--role",
        required=True,
        choices=("viewer", "operator", "maintainer"),
        help="a viewer reads; an operator also cancels, reruns and dispatches; "
        "a maintainer also approves forks",
    )
    arguments.add_json(add_action("list", "list the tokens' names and roles"))
    add_action("revoke", "end a token, and its sessions").add_argument("name", metavar="NAME")


def main(args: argparse.Namespace) -> int:
    from roost.server.access.tokens import NamedTokens

    home = Home.locate()
    tokens = NamedTokens(home)
    if args.action == "create":
        home.prepare()
        print(tokens.create(args.name, args.role))
    elif args.action == "revoke":
        tokens.revoke(args.name)
        print(f"The token {args.name} is revoked.")
    elif args.json:
        listed = [{"name": t.name, "role": t.role, "created": t.created} for t in tokens.all()]
        arguments.print_json(listed)
    else:
        found = tokens.all()
        width = max((len(token.name) for token in found), default=0)
        for token in found:
            print(f"{token.name:{width}}  {token.role:10}  created {timestamp(token.created)}")
        if not found:
            print("No tokens. Make one with: roost token create NAME --role ROLE")
    return 0
