"""Runs a command of Roost on another machine, through ssh.

    client ── ssh ──> entry ──> holder ──> the ordinary command, in a mirror of the checkout

The *entry* is what ssh starts on the *far side*. It hands its connection to the *holder*, a
detached parent of the command, which outlasts any connection. Between client and holder is a
*link*, which sends again whatever a dropped connection lost. It carries the command's standard
streams and a *dialogue*, in which the command gets its arguments, source and secrets.
"""

ENTRY = "--remote-entry"  # the argument with which ssh starts the far `roost`
