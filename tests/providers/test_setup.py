"""Settings, imports and connections."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.vendors import KEY, vector_for
from voicedrift.errors import BadSetting
from voicedrift.providers import (
    check_llm,
    complete,
    embed,
    embedder,
    embedder_name,
    estimate,
    llm_configured,
)

KEYS = {"voyage": "VOYAGE_API_KEY", "openai": "OPENAI_API_KEY"}
URLS = {"voyage": "VOICEDRIFT_VOYAGE_BASE_URL", "openai": "OPENAI_BASE_URL"}


def run(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("kind", KEYS)
def test_a_missing_key_is_named_but_a_dry_run_needs_none(configure, kind):
    configure(VOICEDRIFT_EMBEDDER=kind, VOICEDRIFT_EMBEDDING_MODEL="big", **{KEYS[kind]: " "})
    with pytest.raises(BadSetting, match=KEYS[kind]):
        embedder()
    assert embedder_name() == f"{kind}:big"
    assert estimate(["Good day.", ""]) == (1, 3)


def test_a_pasted_key_and_address_are_tidied(vendor, server, configure, rate_limit):
    configure(**{KEYS[vendor]: f" {KEY}\n", URLS[vendor]: server.env[URLS[vendor]] + "/ "})
    assert np.array_equal(embed(["Aye."], rate_limit)[0], vector_for("Aye."))
    assert server.requests[0].key == KEY


def test_a_mangled_key_is_refused_without_being_shown(vendor, configure):
    configure(**{KEYS[vendor]: "sk-abc…xyz"})
    with pytest.raises(BadSetting, match=KEYS[vendor]) as caught:
        embedder()
    assert "abc" not in str(caught.value)


@pytest.mark.parametrize("url", ["localhost:8080/v1", "http://", "http://127.0.0.1:port/v1"])
def test_a_bad_address_is_named(vendor, configure, url):
    configure(**{URLS[vendor]: url})
    with pytest.raises(BadSetting, match=URLS[vendor]):
        embedder()


def test_a_changed_key_is_used_at_once(vendor, server, configure, rate_limit):
    embed(["Aye."], rate_limit)
    configure(**{KEYS[vendor]: "another"})
    embed(["Aye."], rate_limit)
    assert [request.key for request in server.requests] == [KEY, "another"]


def test_the_llm_needs_a_model_and_then_a_key(configure):
    assert not llm_configured()
    with pytest.raises(BadSetting, match="VOICEDRIFT_LLM_MODEL"):
        check_llm()

    configure(VOICEDRIFT_LLM_MODEL="chat-model", OPENAI_BASE_URL="")
    assert llm_configured()
    with pytest.raises(BadSetting, match="OPENAI_API_KEY"):
        check_llm()


def test_a_compatible_server_needs_no_key(server, configure, rate_limit):
    configure(OPENAI_API_KEY=None)
    server.chat = lambda messages: "Arr."
    assert complete([{"role": "user", "content": "Hi!"}], rate_limit) == "Arr."


def test_only_warming_up_imports_the_sdks(server, configure):
    configure(VOICEDRIFT_EMBEDDER="voyage")
    program = """
import sys
from voicedrift import providers
providers.embedder(), providers.estimate(["Aye."]), providers.check_llm()
print("openai" in sys.modules, "voyageai" in sys.modules)
providers.warm_up()
print("openai" in sys.modules, "voyageai" in sys.modules)
"""
    assert run(program) == ["False False", "True True"]
    assert server.requests == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This platform cannot fork.")
def test_a_connection_is_kept_but_never_shared_with_a_forked_child(vendor, server):
    run("""
import os
from voicedrift.providers import embed
embed(["parent"], id)
if not os.fork():
    embed(["child"], id)
    os._exit(0)
os.wait()
embed(["parent again"], id)
""")
    parent, child, parent_again = (request.port for request in server.requests)
    assert parent == parent_again != child


def test_threads_get_their_own_vectors(vendor, server, rate_limit):
    server.embedding_latency = 0.02
    texts = [f"Reply {n}" for n in range(128)]
    with ThreadPoolExecutor(64) as pool:
        vectors = list(pool.map(lambda text: embed([text], rate_limit)[0], texts))
    assert np.array_equal(vectors, list(map(vector_for, texts)))
    assert len(server.requests) == len(texts)
