"""Launches and supervises the ranks of one distributed training job.

    supervisor ── srun, or a plain child ──> one agent per node
    agent ── mpirun, or torchrun's environment ──> one shim per rank ──> the user's Python

The supervisor decides; the agents check, signal, relay and kill. Each process holds a connection
to the one above it and ends everything below itself when that closes, so nothing outlives a
`kill -9` anywhere in the chain. Signals travel along these connections and never through a
launcher, since launchers disagree on what to do with them.

`start.py`, `node/`, `rank/` and `benchmarks/` run in the user's Python (3.9 or later), where Roost
is not installed. Of the rest of Roost they import only `process_table`, by a relative import.
"""
