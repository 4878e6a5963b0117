"""The `semdraft` command.

Each subcommand is a module with `add_arguments(parser)` and `run_command(options)`, and the module
docstring is its help text. Slow imports are inside functions, so that `--help` returns quickly.
"""
