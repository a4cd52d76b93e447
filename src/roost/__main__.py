"""`python -m roost`, the same as the `roost` command."""

from roost.cli.main import main_and_exit

main_and_exit()
