"""A run takes minutes, so a database's restart should not end it."""

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from voicedrift.errors import DatabaseUnavailable

OUTAGE_SECONDS = 60

#: For a step that can safely be repeated.
outlast_outage = retry(
    retry=retry_if_exception_type(DatabaseUnavailable),
    stop=stop_after_delay(OUTAGE_SECONDS),
    wait=wait_fixed(0.5),
    reraise=True,
)
