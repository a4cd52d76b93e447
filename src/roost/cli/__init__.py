"""The `roost` command. Each module here parses arguments, calls a lower layer and renders."""
