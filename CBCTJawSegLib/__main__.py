"""``python -m CBCTJawSegLib`` is the ``cbctjawseg`` command."""

from .cli.main import main

raise SystemExit(main())
