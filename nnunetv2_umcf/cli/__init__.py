"""The `umcf` command: argument parsing and printing only."""
