import os

import pytest

from tests.support.vendors import VendorServer
from voicedrift.providers import llm, requests
from voicedrift.settings import settings


@pytest.fixture
def configure(monkeypatch):
    """Sets variables, starting from none. A value of None removes one."""

    def configure(**variables):
        for name, value in variables.items():
            if value is None:
                monkeypatch.delenv(name, raising=False)
            else:
                monkeypatch.setenv(name, str(value))
        settings.cache_clear()

    prefixes = ("VOICEDRIFT_", "OPENAI_", "VOYAGE_")
    configure(**{name: None for name in os.environ if name.startswith(prefixes)})
    yield configure
    settings.cache_clear()


@pytest.fixture
def server(configure, monkeypatch):
    monkeypatch.setattr(requests, "FIRST_WAIT_SECONDS", 0.001)
    # A later server may get an earlier one's port.
    llm._capabilities.cache_clear()
    with VendorServer() as server:
        configure(**server.env, VOICEDRIFT_LLM_MODEL="chat-model")
        yield server


@pytest.fixture(params=["voyage", "openai"])
def vendor(request, server, configure):
    configure(VOICEDRIFT_EMBEDDER=request.param)
    return request.param


class Recorded(list):
    """A `RateLimit` that records the tokens it is asked for."""

    __call__ = list.append


@pytest.fixture
def rate_limit():
    return Recorded()
