"""Requests through the `voyageai` SDK."""

import logging
import os
import threading
from importlib import import_module
from typing import Any

from voicedrift.errors import BadSetting
from voicedrift.providers.failures import Cause, Failed, from_response
from voicedrift.providers.requests import checked_url, read_key
from voicedrift.settings import settings

KEY = "VOYAGE_API_KEY"
URL = "VOICEDRIFT_VOYAGE_BASE_URL"


class _Thread(threading.local):
    sending = False
    process = 0


_thread = _Thread()

# The SDK logs request bodies and the vendor's error text. A host app's own calls still log.
logging.getLogger("voyage").addFilter(lambda _: not _thread.sending)


def access() -> tuple[str, str | None]:
    """The key and the address; with no address the SDK picks the one that fits the key."""
    key = read_key(KEY)
    if not key:
        raise BadSetting(f"{KEY} is not set; set it, or set VOICEDRIFT_EMBEDDER=local.")
    return key, checked_url(URL, settings().voyage_base_url)


def load() -> None:
    import_module("voyageai")


def embeddings(model: str, texts: list[str]) -> Any:
    import voyageai
    from voyageai import error as errors

    key, url = access()
    timeout = settings().embedding_timeout
    _forget_inherited_session()
    _thread.sending = True
    try:
        # Not `Client.embed`, which drops each vector's index and unpacks it into a Python list.
        return voyageai.api_resources.Embedding.create(  # type: ignore[no-untyped-call]
            model=model,
            input=texts,
            truncation=True,
            encoding_format="base64",
            api_key=key,
            base_url=url,
            # The SDK tries three times to connect.
            request_timeout=(timeout / 3, timeout),
        )
    except errors.Timeout:
        raise Failed(Cause.TIMEOUT) from None
    except errors.APIConnectionError:
        raise Failed(Cause.UNREACHABLE) from None
    except errors.VoyageError as error:
        # By status: the SDK's classes depend on whether the body happens to be JSON.
        raise from_response(error.http_status, error.headers, error.user_message) from None
    except ValueError:
        raise Failed(Cause.MALFORMED) from None
    finally:
        _thread.sending = False


def _forget_inherited_session() -> None:
    """The SDK keeps a connection for each thread, which a forked child would share."""
    from voyageai.api_resources import api_requestor

    if _thread.process != os.getpid():
        vars(api_requestor._thread_context).clear()
        _thread.process = os.getpid()
