"""However a stream is cut and spelt, it reads the same."""

import asyncio
import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from tests.gateway import upstream as llm
from voicedrift.client.streaming import Guard
from voicedrift.schemas import Policy
from voicedrift.testing import FakeClient
from voicedrift.web.gateway.completions import Completion

PIECES = st.lists(st.text(st.characters(exclude_categories=()), min_size=1, max_size=6), min_size=1)


async def through(client, sent, cuts):
    policy = Policy(action="auto_recover", release="reply")
    completion = Completion(lambda: Guard(client, "moss", policy, 60), streams=True, holds=True)
    edges = sorted({0, len(sent), *(cut % len(sent) for cut in cuts)})
    early = [await completion.add(sent[a:b]) for a, b in pairwise(edges)]
    assert not any([*early, await completion.flush()])
    return await completion.end(lambda _: {})


@given(PIECES, st.lists(st.integers(0)), st.sampled_from([b"\n", b"\r\n"]), st.booleans())
def test_a_shipped_stream_is_unchanged_and_a_rewritten_one_says_only_the_rewrite(
    pieces, cuts, line_end, spaced
):
    steps = [llm.delta(content=piece) for piece in ["Well", *pieces]]
    sent = b"".join([*steps, *llm.ending()]).replace(b"\n", line_end)
    sent = sent if spaced else sent.replace(b"data: ", b"data:")
    client = FakeClient()
    assert asyncio.run(through(client, sent, cuts)) == sent

    client.will_answer("recovered", text="Aye.")
    lines = asyncio.run(through(client, sent, cuts)).splitlines()
    chunks = [json.loads(line[5:]) for line in lines if b"{" in line]
    assert "".join(c["delta"].get("content", "") for k in chunks for c in k["choices"]) == "Aye."
    assert chunks[-1]["usage"] == {"total_tokens": 7}
