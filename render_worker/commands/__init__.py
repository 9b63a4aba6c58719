"""One module per `nirvis` command. Each imports its implementation when it runs, so that `--help` is fast."""
