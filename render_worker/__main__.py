"""`python -m render_worker` runs the `nirvis` command."""

from .cli import main

main()
