"""voicedrift keeps chatbots in character."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voicedrift.client import Client
    from voicedrift.errors import VoicedriftError
    from voicedrift.schemas import Verdict
    from voicedrift.voice import Fingerprint

__all__ = ["Client", "Fingerprint", "Verdict", "VoicedriftError"]

# In a clone without symbolic links, `models`, `tasks` and `workers` are only in the root.
if not Path(__file__).with_name("models").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

_MODULES = {
    "Client": "client",
    "Fingerprint": "voice",
    "Verdict": "schemas",
    "VoicedriftError": "errors",
}


def __getattr__(name: str) -> Any:
    # Imported on first use: a web app needs no numpy, and the library needs no Celery.
    if name not in _MODULES:
        raise AttributeError(f"module 'voicedrift' has no attribute {name!r}")
    return getattr(import_module(f"voicedrift.{_MODULES[name]}"), name)
