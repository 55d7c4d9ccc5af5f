"""The entry point of `python -m trigdesign`."""

from trigdesign.cli.main import main

raise SystemExit(main())
