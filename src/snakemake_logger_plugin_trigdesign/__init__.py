"""Snakemake's logger plugin `trigdesign`. Snakemake finds it by the name of this package."""

from trigdesign.study.execution.log_handler import LogHandler, LogHandlerSettings

__all__ = ["LogHandler", "LogHandlerSettings"]
