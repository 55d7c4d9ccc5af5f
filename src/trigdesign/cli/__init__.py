"""The `trigdesign` command: argument parsing, dispatch to the library, and output formatting."""
