import pytest

from tests.support import voices
from tests.support.servers import eventually
from tests.web.serving import in_path

ODD_IDS = [
    "a/b//c/",
    "nul\0byte",
    "line\nbreak\n",
    "🌱 שלום مرحبا",
    "50%2F?#&+",
    "batch",
    "x" * 200,
]


def test_a_reply_in_voice_ships_and_its_verdict_can_be_read_again(api, persona):
    verdict = api.score(persona, voices.IN_VOICE[0], conversation_id="c", metadata={"user": 7})
    assert (verdict["outcome"], verdict["alert"]) == ("shipped", False)
    assert (verdict["text"], verdict["metadata"]) == (voices.IN_VOICE[0], {"user": 7})
    assert api.verdict(verdict["id"]) == verdict


def test_an_id_gives_one_verdict_and_refuses_another_text(api, persona):
    warned = api.score(persona, voices.DRAFT, id=persona)
    assert (warned["outcome"], warned["text"]) == ("warned", voices.DRAFT)
    assert api.score(persona, voices.DRAFT, id=persona) == warned
    for wait in (True, False):
        refused = api.score(persona, voices.IN_VOICE[0], 422, id=persona, wait=wait)
        assert refused["error"]["code"] == "id_conflict"
    assert len(api.pages("/v1/alerts", persona=persona)) == 1


def test_a_recovery_answers_with_the_rewrite(api):
    persona = api.add_persona("recovering", action="auto_recover")
    history = [{"role": "user", "content": "Can I send these back?"}]
    verdict = api.score(persona, voices.DRAFT, messages=history)
    assert (verdict["outcome"], verdict["text"]) == ("recovered", voices.REWRITE)
    stored = api.get(f"/v1/verdicts/{verdict['id']}")
    assert (stored["draft"], stored["rewrite"]) == (voices.DRAFT, voices.REWRITE)


def test_a_blocked_reply_is_a_409_and_no_answer_holds_its_text(api):
    persona = api.add_persona("blocking", action="block")
    error = api.score(persona, voices.DRAFT, 409)["error"]
    assert (error["code"], error["details"]["outcome"]) == ("drift_blocked", "blocked")
    body = {"replies": [{"text": voices.IN_VOICE[0]}, {"text": voices.DRAFT}]}
    shipped, blocked = api.post(f"/v1/personas/{persona}/replies/batch", body)["results"]
    assert (shipped["status"], shipped["verdict"]["text"]) == (200, voices.IN_VOICE[0])
    assert (blocked["status"], blocked["error"]["code"]) == (409, "drift_blocked")
    polled = api.verdict(error["details"]["id"])
    assert (polled["outcome"], polled["text"]) == ("blocked", None)
    for answer in (error, blocked, polled):
        assert not any(word in str(answer) for word in ("Certainly", "unopened", "Let me", "“"))
    assert api.get(f"/v1/verdicts/{polled['id']}")["draft"] == voices.DRAFT


def test_a_202_means_stored_and_the_verdict_follows(api, persona):
    body = {"text": voices.DRAFT, "wait": False, "id": f"{persona}/é"}
    accepted = api.http.post(f"/v1/personas/{persona}/replies", json=body)
    assert (accepted.status_code, accepted.json()) == (202, {"id": body["id"]})
    assert api.http.get(accepted.headers["location"]).status_code in (200, 202)
    assert api.verdict(body["id"])["outcome"] == "warned"


@pytest.mark.parametrize("wait", [True, False])
def test_a_batch_keeps_its_order(api, persona, wait):
    ids = [f"{persona}-{number * 37 % 150}" for number in range(150)]
    replies = [{"id": id, "text": f"{voices.DRAFT} {id}", "conversation_id": "c"} for id in ids]
    body = {"replies": replies, "wait": wait}
    answer = api.post(f"/v1/personas/{persona}/replies/batch", body, 200 if wait else 202)
    assert ids == ([each["verdict"]["id"] for each in answer["results"]] if wait else answer["ids"])
    eventually(lambda: len(api.pages("/v1/verdicts", persona=persona, limit=200)) == 150)
    turns = api.get(f"/v1/personas/{persona}/conversations/c")["items"]
    assert [turn["id"] for turn in turns] == ids


def test_a_batch_that_cannot_be_accepted_whole_stores_nothing(api, persona):
    api.score(persona, voices.DRAFT, id=f"{persona}-old")
    replies = [{"id": f"{persona}-new", "text": "Aye."}, {"id": f"{persona}-old", "text": "Aye."}]
    api.post(f"/v1/personas/{persona}/replies/batch", {"replies": replies, "wait": False}, 422)
    api.get(f"/v1/replies/{persona}-new", 404)
    unknown = api.post("/v1/personas/nobody/replies/batch", {"replies": replies}, 404)
    assert unknown["error"]["code"] == "unknown_persona"
    api.get(f"/v1/replies/{persona}-new", 404)


def test_any_id_works_in_bodies_paths_queries_and_cursors(api, persona):
    stored = [odd.replace("\0", "\ufffd") for odd in ODD_IDS]
    for odd, clean in zip(ODD_IDS, stored, strict=True):
        assert api.score(persona, voices.DRAFT, id=odd, conversation_id=odd)["id"] == clean
        assert api.get(f"/v1/replies/{in_path(odd)}")["id"] == clean
        labelled = api.call("PATCH", f"/v1/verdicts/{in_path(odd)}", json={"label": False})
        assert (labelled["id"], labelled["label"]) == (clean, False)
        [turn] = api.get(f"/v1/personas/{persona}/conversations/{in_path(odd)}")["items"]
        assert api.pages("/v1/verdicts", conversation_id=odd) == [turn]
    for path in ("/v1/verdicts", "/v1/conversations"):
        assert [each["id"] for each in api.pages(path, persona=persona, limit=1)] == stored[::-1]


def test_nul_and_lone_surrogates_are_replaced_and_other_text_is_kept(api, persona):
    odd, clean = "a\0b\ud800c 🌱 \u202eשלום", "a\ufffdb\ufffdc 🌱 \u202eשלום"
    history = [{"role": "user", "content": odd}]
    verdict = api.score(persona, odd, id=odd, messages=history, metadata={"note": odd})
    assert verdict["text"] == verdict["id"] == clean
    assert verdict["metadata"] == {"note": "a\ufffdb\ufffdc 🌱 \u202eשלום"}
    assert api.verdict(clean) == verdict
    assert api.get("/v1/personas/no%00body%ED%A0%80", 404)["error"]["code"] == "unknown_persona"


@pytest.mark.parametrize("odd", ["a\0b", "a\ud800b"], ids=["nul", "surrogate"])
def test_no_other_field_chokes_on_them(api, persona, odd):
    api.score(persona, "Aye.", messages=[{"role": odd, "content": [{"text": odd}], "name": odd}])
    api.score(persona, "Aye.", metadata={odd: [odd]})
    api.score(persona, "Aye.", 422, timestamp=odd)
    api.post("/v1/runs/stored", {"speakers": {odd: odd}}, 404)
    examples = [{"text": f"{text} {odd}", "group": text + odd} for text in voices.EXAMPLES]
    build = api.post("/v1/personas", {"name": persona + odd, "examples": examples}, 202)
    assert api.ended(f"/v1/builds/{build['id']}")["version"] == 1
    assert api.score(f"{persona}a%00b", "Aye.")["persona"] == f"{persona}a\ufffdb"


def test_a_mistyped_persona_leaves_nothing_behind(api, persona):
    api.score(f"{persona}x", voices.DRAFT, 404, id=persona)
    api.score(f"{persona}x", voices.DRAFT, 404, id=persona, wait=False)
    assert api.pages("/v1/failures", persona=f"{persona}x") == []
    verdict = api.score(persona, voices.DRAFT, id=persona)
    api.call("DELETE", f"/v1/personas/{persona}", 204)
    assert api.score(persona, voices.DRAFT, id=persona) == verdict


def test_a_dismissed_failure_frees_its_id(api, persona):
    ids = [f"{persona}-{number}" for number in range(3)]
    for reply_id in ids:
        api.submit_unheard(f"{persona}x", reply_id)
    api.score(persona, voices.DRAFT, 422, id=ids[0])
    api.post("/v1/failures/dismiss", {}, 422)
    assert api.post("/v1/failures/dismiss", {"ids": ids[:1]}) == {"dismissed": 1}
    api.score(persona, voices.DRAFT, id=ids[0])
    assert api.system.json("failures", "dismiss", *ids[:2]) == {"dismissed": 1}
    assert api.system.json("failures", "dismiss", "--persona", f"{persona}x") == {"dismissed": 1}
    assert api.verdict(ids[0])["persona"] == persona


def test_a_reply_given_up_on_is_listed_and_can_be_retried(api):
    api.submit_unheard("latecomer", reply_id := "early")
    [failure] = api.pages("/v1/failures", persona="latecomer")
    assert (failure["id"], failure["error_code"]) == (reply_id, "unknown_persona")
    assert api.get(f"/v1/replies/{reply_id}", 503)["error"]["code"] == "work_failed"
    api.add_persona("latecomer")
    assert api.post("/v1/failures/retry", status=202)["retried"] >= 1
    assert api.verdict(reply_id)["outcome"] == "warned"
