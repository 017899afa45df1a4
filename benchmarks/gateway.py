"""What the gateway adds to a stream, beside a direct call and LiteLLM's proxy.

Run as a script, this is the LLM's server: `model` says how many chunks to send, and how far apart.
"""

import asyncio
import json
import os
import statistics
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import aiohttp
import httpx
from aiohttp import web

from benchmarks.stage import KEY, Stage, cpu_seconds, megabytes
from benchmarks.timing import table
from tests.support import voices
from tests.support.servers import eventually, free_port
from voicedrift.web.connections import allow_more_files

#: `make bench` installs it apart, since it pins other versions of our dependencies.
LITELLM = Path(os.environ.get("LITELLM", Path(sys.prefix) / "litellm/bin/litellm"))
ROUNDS, STREAMS = 10, 500
_WORDS = " ".join(voices.EXAMPLES).split()
_PACED, _BURST, _LONG = "40-10", "1000-0", "400-50"


async def complete(request):
    count, milliseconds = map(int, (await request.json())["model"].split("-"))
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)

    async def send(delta, finish_reason=None):
        head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        await response.write(f"data: {json.dumps(head | {'choices': choices})}\n\n".encode())

    for word in islice(cycle(_WORDS), count):
        await send({"content": f"{word} "})
        if milliseconds:
            await asyncio.sleep(milliseconds / 1000)
    await send({}, "stop")
    await response.write(b"data: [DONE]\n\n")
    return response


async def arrivals(http, url, model):
    """Milliseconds from the request to each chunk of text."""
    body = {"model": model, "stream": True, "messages": [{"role": "user", "content": "Hello?"}]}
    found, began = [], time.perf_counter()
    async with http.post(f"{url}/chat/completions", json=body) as response:
        response.raise_for_status()
        async for line in response.content:
            if b'"content"' in line:
                found.append(1000 * (time.perf_counter() - began))
            assert b'"error"' not in line, line
    assert len(found) >= int(model.split("-")[0])
    return found


def session():
    headers = {"Authorization": f"Bearer {KEY}"}
    return aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0))


async def latency(urls):
    """The rivals take turns, so that a slow spell of the machine hits all alike."""
    first, each = defaultdict(list), defaultdict(list)
    async with session() as http:
        for round_ in range(ROUNDS + 1):
            for name, url in urls.items():
                paced = [(await arrivals(http, url, _PACED))[0] for _ in range(4)]
                burst = await arrivals(http, url, _BURST)
                await asyncio.sleep(0.3)  # For what each does after a reply.
                if round_:
                    first[name] += paced
                    each[name].append(1000 * (burst[-1] - burst[0]) / (len(burst) - 1))
    rows = {name: [statistics.median(one[name]) for one in (first, each)] for name in urls}
    headers = ["", "first token, ms", "each chunk of a burst, µs", "added, ms", "added, µs"]
    table(
        "Medians for one stream at a time",
        headers,
        [
            [name, *own, *(mine - direct for mine, direct in zip(own, rows["direct"], strict=True))]
            for name, own in rows.items()
        ],
    )


async def crowd(url):
    """Seconds until all have ended. Each lasts twenty, and all begin within two."""

    async def one(number):
        await asyncio.sleep(2 * number / STREAMS)
        return (await arrivals(http, url, _LONG))[-1] / 1000

    async with session() as http:
        return max(await asyncio.gather(*map(one, range(STREAMS))))


@contextmanager
def serving(stage, command, program, **env):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with stage.running(command.format(port=port), program=program, env=env) as [process]:
        eventually(lambda: httpx.get(f"{url}/nothing"), seconds=180, errors=httpx.HTTPError)
        yield url, process


def main():
    allow_more_files()
    with Stage() as stage, serving(stage, "-m benchmarks.gateway {port}", "python") as (llm, _):
        contracts = {"block": "--action block", "sentence": "--action block --release sentence"}
        with stage.workers("bulk"):
            for name, contract in contracts.items():
                stage.system.add_persona(name, *contract.split(), "--threshold", "1")
        route = {"model": "openai/*", "api_base": llm, "api_key": "none"}
        routes = [{"model_name": "*", "litellm_params": route}]
        config = {"model_list": routes, "general_settings": {"master_key": KEY}}
        stage.system.write("litellm.yaml", json.dumps(config))
        proxy = "--config litellm.yaml --host 127.0.0.1 --port {port}"
        offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR"}
        ours = ("serve --port {port}", "voicedrift")
        with stage.workers("live", "webhooks", "schedule"):
            with (
                serving(stage, proxy, LITELLM, **offline) as (litellm, _),
                serving(stage, *ours, OPENAI_BASE_URL=llm) as (url, _),
            ):
                urls = {"direct": llm, "LiteLLM": litellm, "`warn`": f"{url}/openai/moss/v1"}
                asyncio.run(latency(urls))
            rows = [["direct", asyncio.run(crowd(llm)), "", ""]]
            for name in ("moss", *contracts):
                with serving(stage, *ours, OPENAI_BASE_URL=llm) as (url, process):
                    idle = cpu_seconds(process)
                    seconds = asyncio.run(crowd(f"{url}/openai/{name}/v1"))
                    used = cpu_seconds(process) - idle
                    rows.append([contracts.get(name, "`warn`"), seconds, megabytes(process), used])
    headers = ["", "slowest stream, s", "peak MB", "CPU seconds"]
    table(f"{STREAMS} streams at once, of 400 chunks 50 ms apart", headers, rows)


if __name__ == "__main__":
    allow_more_files()
    app = web.Application()
    app.router.add_post("/chat/completions", complete)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=1024, print=None)
