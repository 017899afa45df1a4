import base64
import subprocess
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy.event import listens_for

from tests.support import services, voices
from tests.support.servers import eventually, program
from voicedrift.models import Reply
from voicedrift.models.database import database, reading
from voicedrift.replies import queries as reply_queries


def ids(items):
    return [item["id"] for item in items]


def test_verdicts_are_filtered_by_outcome_conversation_and_time(api, persona):
    first = api.score(persona, voices.IN_VOICE[0], conversation_id="one")["id"]
    between = datetime.now(UTC).isoformat()
    second = api.score(persona, voices.DRAFT, conversation_id="two")["id"]
    for query, expected in [
        ({}, [second, first]),
        ({"outcome": "shipped"}, [first]),
        ({"outcome": "warned"}, [second]),
        ({"outcome": "blocked"}, []),
        ({"conversation_id": "one"}, [first]),
        ({"since": between}, [second]),
        ({"until": between}, [first]),
    ]:
        assert ids(api.pages("/v1/verdicts", persona=persona, **query)) == expected, query
    assert ids(api.pages("/v1/alerts", persona=persona)) == [second]


def test_pages_neither_skip_nor_repeat_replies_received_at_one_moment(db, add_persona):
    add_persona()
    made = {services.answer(voices.DRAFT).id for _ in range(7)}
    services.change(Reply, created_at=1_800_000_000.123456789)
    seen, cursor = [], None
    for _ in range(4):
        page = reply_queries.verdicts(reply_queries.VerdictFilter(limit=2, cursor=cursor))
        seen, cursor = seen + [item.id for item in page.items], page.next_cursor
    assert (sorted(seen), cursor) == (sorted(made), None)


def test_a_personas_alerts_are_told_by_outcome_even_at_one_moment(db, add_persona):
    add_persona()
    add_persona("strict", action="block")
    warned, blocked = (services.answer(voices.DRAFT, name).id for name in ("moss", "strict"))
    services.change(Reply, alerted_at=1000)

    def found(persona, outcome):
        wanted = reply_queries.VerdictFilter(persona=persona, outcome=outcome)
        return [item.id for item in reply_queries.alerts(wanted).items]

    assert (found("moss", "warned"), found("moss", "blocked")) == ([warned], [])
    assert (found("strict", "warned"), found("strict", "blocked")) == ([], [blocked])


def test_sqlite_rules_out_a_personas_other_outcomes_by_its_index(configure):
    asked = []

    @listens_for(database().engine, "before_cursor_execute")
    def note(connection, cursor, statement, values, *_):
        asked.append((f"EXPLAIN QUERY PLAN {statement}", values))

    reply_queries.alerts(reply_queries.VerdictFilter(persona="moss", outcome="blocked"))
    with reading() as session:
        plan = str(session.connection().exec_driver_sql(*asked[-1]).all())
    assert "voicedrift_reply_persona_alert" in plan


@pytest.mark.parametrize(
    "query",
    [
        {"cursor": "nonsense"},
        {"cursor": "🌱\0"},
        {"cursor": base64.urlsafe_b64encode(b'[NaN,"a"]').decode()},
        {"cursor": base64.urlsafe_b64encode(b'[1,"\\ud800"]').decode()},
        {"limit": 1001},
        {"since": "yesterday"},
        {"personna": "moss"},
    ],
)
def test_a_bad_filter_is_named(api, query):
    [name] = query
    assert f"`{name}`" in api.get("/v1/verdicts", 422, **query)["error"]["message"]


def test_a_cursor_with_a_nul_reads_like_any_other(api):
    cursor = base64.urlsafe_b64encode(b'[1,"\\u0000"]').decode()
    assert api.get("/v1/verdicts", cursor=cursor) == {"items": [], "next_cursor": None}


def test_a_conversation_is_in_turn_order_and_its_slide_is_an_episode(api, persona):
    texts = [*voices.IN_VOICE[:2], *(voices.plain_reply(seed) for seed in range(6))]
    for turn, text in reversed(list(enumerate(texts))):
        api.score(persona, text, conversation_id="slide", turn=turn)
    turns = api.get(f"/v1/personas/{persona}/conversations/slide")["items"]
    assert [turn["draft"] for turn in turns] == texts
    [summary] = api.pages("/v1/conversations", persona=persona)
    assert (summary["id"], summary["replies"]) == ("slide", 8)
    assert summary["alerts"] == sum(turn["alert"] for turn in turns)
    query = {"persona": persona, "type": "conversation.drifted"}
    assert eventually(lambda: api.pages("/v1/episodes", **query))[0]["conversation_id"] == "slide"
    api.get(f"/v1/personas/{persona}/conversations/other", 404)


def test_a_label_can_be_set_and_taken_away(api, persona):
    path = f"/v1/verdicts/{api.score(persona, voices.DRAFT)['id']}"
    for label in (True, False, None):
        api.call("PATCH", path, json={"label": label})
        assert api.get(path)["label"] is label
    api.call("PATCH", "/v1/verdicts/none", 404, json={"label": True})


def test_metrics_count_what_the_workers_did(api, persona):
    scores = [api.score(persona, text)["score"] for text in (voices.IN_VOICE[0], voices.DRAFT)]
    text = api.http.get("/metrics").text
    check = [program("promtool", "prometheus"), "check", "metrics"]
    linted = subprocess.run(check, input=text, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stderr
    families = text_string_to_metric_families(text)
    found = {
        (sample.name.removeprefix("voicedrift_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
    assert (found["replies_total", persona], found["alerts_total", persona]) == (2, 1)
    assert found["score_points_total", persona] == pytest.approx(sum(scores))
    assert found["recent_score", persona, "0.99"] == pytest.approx(max(scores))
    assert found["recent_latency_seconds", "0.5"] > 0
    assert found["broker_up",] == 1
    assert found["provider_errors_total", "embedder"] == 0
    assert ("queue_depth", "voicedrift.live") in found


def test_replies_are_erased_by_id_and_by_metadata(api, persona):
    for number in range(3):
        api.score(persona, voices.DRAFT, id=f"{persona}{number}", metadata={persona: number})
    for unclear in ({}, {"ids": []}, {"metadata": {}}, {"older_than": "30"}):
        api.post("/v1/purge", unclear and unclear | {"persona": persona}, 422)
    api.post("/v1/purge", {"persona": persona, "conversation_id": None}, 422)
    assert api.post("/v1/purge", {"persona": persona, "dry_run": True})["replies"] == 3
    assert api.post("/v1/purge", {"persona": persona, "older_than": "1d"})["replies"] == 0
    assert api.post("/v1/purge", {"ids": [f"{persona}0"]})["replies"] == 1
    assert api.post("/v1/purge", {"metadata": {persona: 1}})["replies"] == 1
    assert [one["id"] for one in api.pages("/v1/verdicts", persona=persona)] == [f"{persona}2"]
    assert api.system.json("purge", "--metadata", f"{persona}=2", "--quick")["replies"] == 1
