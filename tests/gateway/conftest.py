"""A real `voicedrift serve` between the openai SDK and a scripted upstream."""

import re

import openai
import pytest

from tests.gateway.upstream import Upstream
from tests.support import voices
from tests.support.servers import RedisServer
from tests.support.system import System
from tests.web.serving import Server

HELLO = [{"role": "user", "content": "Hello?"}]
CONTRACTS = {
    "warn": {},
    "block": {"action": "block"},
    "recover": {"action": "auto_recover"},
    "block-sentence": {"action": "block", "release": "sentence"},
    "recover-sentence": {"action": "auto_recover", "release": "sentence"},
}


class Gateway(Server):
    def __init__(self, system, upstream, personas=tuple(CONTRACTS)):
        super().__init__(system)
        self.upstream = upstream
        self.chat_key = system.json("key", "create", "app", "--scope", "chat")["key"]
        self.caller = self.client(self.chat_key)
        for name in personas:
            self.add_persona(name, **CONTRACTS[name])

    def sdk(self, persona, key=None):
        url = f"{self.url}/openai/{persona}/v1"
        return openai.OpenAI(base_url=url, api_key=key or self.chat_key, timeout=60)

    def chat(self, persona, script, messages=HELLO, **options):
        """Through the SDK. The response has `.headers` and `.parse()`."""
        create = self.sdk(persona).chat.completions.with_raw_response.create
        stream = isinstance(script.answer, list)
        return create(model=script.model, messages=messages, stream=stream, **options)

    def raw(self, persona, script, **fields):
        body = {"model": script.model, "messages": HELLO, "stream": isinstance(script.answer, list)}
        return self.caller.post(f"/openai/{persona}/v1/chat/completions", json=body | fields)

    def verdict_of(self, response):
        return self.verdict(response.headers["x-voicedrift-reply-id"])

    def unscored(self, persona, cause):
        name = f'voicedrift_unscored_replies_total{{cause="{cause}",persona="{persona}"}}'
        found = re.search(re.escape(name) + r" (\S+)", self.http.get("/metrics").text)
        return float(found[1]) if found else 0


def text_of(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def read_until(stream, wanted):
    """Reads no further than it must."""
    seen = ""
    while wanted.strip() not in seen:
        seen += text_of([next(stream)])
    return seen


@pytest.fixture(scope="package")
def _upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def upstream(_upstream):
    yield _upstream
    _upstream.llm = voices.llm


@pytest.fixture(scope="package")
def gateway(tmp_path_factory, postgres, _upstream):
    """On Redis and PostgreSQL. The demo's test covers the embedded one."""
    with RedisServer() as redis:
        env = _upstream.env | {
            "VOICEDRIFT_BROKER_URL": redis.url,
            "VOICEDRIFT_DATABASE_URL": postgres.new_database(),
        }
        with System(tmp_path_factory.mktemp("gateway"), **env) as system:
            system.start("-A", "voicedrift.workers", "worker", "--beat", program="celery")
            yield Gateway(system, _upstream)
