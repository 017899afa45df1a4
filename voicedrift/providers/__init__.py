"""Embedders and the LLM. Only this package imports the vendors' SDKs, each on first use."""

from importlib import import_module

from voicedrift.providers import openai_api, voyage_api
from voicedrift.providers.embedders import Embedder, embed, embedder, embedder_name, estimate
from voicedrift.providers.failures import RateLimited, UnusableAnswer
from voicedrift.providers.llm import check_llm, complete, llm_configured
from voicedrift.providers.requests import RateLimit
from voicedrift.settings import settings

__all__ = [
    "Embedder",
    "RateLimit",
    "RateLimited",
    "UnusableAnswer",
    "check_llm",
    "complete",
    "embed",
    "embedder",
    "embedder_name",
    "estimate",
    "llm_configured",
    "warm_up",
]


def warm_up() -> None:
    """Import the configured SDKs, so that no reply waits for that. Needs no key, sends nothing."""
    if settings().embedder != "local" or llm_configured():
        import_module("tenacity")
    if settings().embedder == "voyage":
        voyage_api.load()
    if settings().embedder == "openai" or llm_configured():
        openai_api.load()
