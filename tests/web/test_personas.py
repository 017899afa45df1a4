from tests.support import voices
from tests.web.serving import in_path


def test_a_persona_is_built_from_its_prompt_with_progress(api):
    name = "Möss the 🌱"
    body = {"name": name, "prompt": voices.PROMPT, "contract": {"audience": "support"}}
    started = api.http.post("/v1/personas", json=body)
    assert (started.status_code, started.json()["members"]) == (202, 140)
    build = api.ended(started.headers["location"])
    assert (build["state"], build["done"], build["version"]) == ("finished", 140, 1)
    shown = api.get(f"/v1/personas/{in_path(name)}")
    assert (shown["contract"]["threshold"], shown["fingerprint_version"]) == (0.2, 1)
    assert name in [each["name"] for each in api.pages("/v1/personas")]
    assert api.post("/v1/personas", body, 422)["error"]["code"] == "conflict"


def test_too_few_examples_are_refused_and_leave_no_persona(api):
    refused = api.post("/v1/personas", {"name": "thin", "examples": ["Aye."]}, 422)
    assert "at least" in refused["error"]["message"]
    api.get("/v1/personas/thin", 404)


def test_the_next_reply_is_scored_under_a_changed_contract(api, persona):
    contract = api.call("PATCH", f"/v1/personas/{persona}/contract", json={"action": "block"})
    assert contract.items() >= {"threshold": 0.3, "action": "block", "scoring": "voice"}.items()
    api.score(persona, voices.DRAFT, 409)
    api.call("PATCH", f"/v1/personas/{persona}/contract", json={"threshold": 1})
    assert api.score(persona, voices.DRAFT)["outcome"] == "shipped"


def test_a_rebuild_makes_a_version_that_can_be_rolled_back(api):
    persona = api.build_persona("rebuilt")
    build = api.post(f"/v1/personas/{persona}/builds", status=202)
    assert api.ended(f"/v1/builds/{build['id']}")["version"] == 2
    assert api.post(f"/v1/personas/{persona}/rollback")["fingerprint_version"] == 1
    assert api.score(persona, voices.DRAFT)["fingerprint_version"] == 1
    assert api.post(f"/v1/personas/{persona}/rollback", {"version": 2})["fingerprint_version"] == 2
    api.post(f"/v1/personas/{persona}/rollback", {"version": 10**30}, 422)


def test_calibration_learns_from_stored_labels(api):
    persona = api.build_persona("calibrated")
    labels = dict.fromkeys(voices.EXAMPLES[:40], True)  # Too few for it to settle meanwhile.
    labels |= {voices.plain_reply(seed): False for seed in range(15)}
    body = {"replies": [{"text": text} for text in labels]}
    results = api.post(f"/v1/personas/{persona}/replies/batch", body)["results"]
    for result, label in zip(results, labels.values(), strict=True):
        api.call("PATCH", f"/v1/verdicts/{result['id']}", json={"label": label})
    learnt = api.post(f"/v1/personas/{persona}/calibrate")
    assert (learnt["version"], learnt["contrasted"]) == (2, len(labels) - 40)
    assert api.get(f"/v1/personas/{persona}")["fingerprint_version"] == 2


def test_personas_are_compared_and_removed(api, persona):
    twin = api.build_persona(f"{persona}-twin")
    [pair] = api.pages("/v1/likenesses", persona=[persona, twin])
    assert pair["personas"] == [persona, twin]
    assert pair["likeness"] > 0.9
    api.call("DELETE", f"/v1/personas/{twin}", 204)
    api.get("/v1/likenesses", 404, persona=[persona, twin])
