"""Decides what would run and where: triggers, conditions, matrices and runners. No I/O."""
