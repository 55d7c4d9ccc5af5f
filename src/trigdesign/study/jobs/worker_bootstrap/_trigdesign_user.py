"""Imported by a worker that unpickles a user's function. The real package replaces this module."""

import sys

from trigdesign.study.jobs.workers import attach_worker

del sys.modules[__name__]
attach_worker()
