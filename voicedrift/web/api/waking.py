"""Telling the workers of work that is already in the database."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from voicedrift.broker.app import reaching
from voicedrift.errors import Unavailable
from voicedrift.settings import settings

_log = logging.getLogger(__name__)


@contextmanager
def or_leave_to_sweep() -> Iterator[None]:
    """A message that cannot be sent only delays the work, so it is no error for the caller."""
    try:
        with reaching(settings().broker_url):
            yield
    except Unavailable as error:
        _log.warning("%s", error)
