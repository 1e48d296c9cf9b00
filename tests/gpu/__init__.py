"""The commands for a machine with a GPU: `check` and `bench`."""
