"""Workflows and `action.yml`: YAML with positions, validated into a frozen model. No I/O."""
