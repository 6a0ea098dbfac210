"""The ``cbctjawseg`` command: one module for each subcommand."""
