"""With a remote embedder, no text is embedded twice."""

from collections import Counter

import pytest

from tests.runs.steps import Listed, load, numbered, rescore, verdicts, work
from tests.support import services
from voicedrift.errors import WorkFailed
from voicedrift.models import CachedDistance, Chunk
from voicedrift.operations import purge
from voicedrift.runs import chunks
from voicedrift.runs import queries as run_queries
from voicedrift.runs.loader import preview
from voicedrift.runs.sources import Options


@pytest.fixture
def voyage(db, configure, vendors, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_REPLIES", 5)
    configure(**vendors.env, VOICEDRIFT_EMBEDDER="voyage", VOICEDRIFT_EMBEDDING_RPM=10**6)
    services.build_from_examples()
    vendors.requests.clear()
    return vendors


def sent(vendors):
    return Counter(text for request in vendors.requests for text in request.texts)


def cost(log):
    return preview("log", Listed(log), Options(persona="moss"), print).cost


def test_a_rerun_or_another_threshold_embeds_only_new_texts(voyage):
    log = numbered(12)
    assert (cost(log).requests, voyage.requests) == (3, [])
    first = verdicts(rescore(log))
    assert len(voyage.requests) == 3
    assert (cost(log).requests, cost(log).tokens, cost(log).cached) == (0, 0, 12)
    again = verdicts(rescore(numbered(2, start=50) + log, threshold=0.9, scoring="cosine"))
    assert [v["distance"] for v in again[2:]] == [v["distance"] for v in first]
    assert list(sent(voyage).values()) == [1] * 14
    purge.purge(purge.Selection(persona="moss"))
    assert services.rows(CachedDistance) == []


def test_a_spent_quota_fails_the_run_and_the_resume_embeds_only_the_rest(voyage, monkeypatch):
    monkeypatch.setattr("voicedrift.runs.sources._HEAD_RECORDS", 1)
    log = numbered(20)
    voyage.fail("quota", text=log[7]["text"])
    with pytest.raises(WorkFailed):
        load(log, work)
    voyage.clear_faults()
    voyage.requests.clear()
    assert len(verdicts(rescore(log))) == 20
    assert sent(voyage) == Counter(reply["text"] for reply in log[5:])


def test_a_refused_text_is_counted_and_never_called_in_voice(voyage):
    log = numbered(4)
    voyage.fail("bad_request", text=log[2]["text"])
    run_id = rescore(log)
    refused = verdicts(run_id)[2]
    assert (refused["score"], refused["alert"]) == (None, None)
    assert "refused this text" in refused["error"]
    assert (run_queries.status(run_id).failed, run_queries.status(run_id).judged) == (1, 3)


def test_an_embedder_that_is_down_is_tried_again_later(voyage):
    voyage.fail("server_error")
    run_id = rescore(numbered(3))
    assert run_queries.status(run_id).state == "scoring"
    voyage.clear_faults()
    services.change(Chunk, due_at=0)
    work()
    assert len(verdicts(run_id)) == 3
