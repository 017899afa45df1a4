"""Two customers on one server. Acme's keys try every route on what belongs to its rival."""

import json
import re
import uuid
from types import SimpleNamespace

import pytest

from tests.support import voices
from tests.web.serving import in_path
from voicedrift.errors import InvalidInput
from voicedrift.operations import keys
from voicedrift.schemas import parse

# Only letter case, and a character that LIKE would take for any, part it from `acme_*`.
OWN, RIVALS = "acme_moss", ["ACME_secret", "acme-secret"]
RIVAL = RIVALS[0]
#: Closed to every limited key.
INSTALLATION = {
    "list_endpoints", "add_endpoint", "remove_endpoint", "test_endpoint", "replay_deliveries",
    "rotate_secret", "list_deliveries", "read_metrics",
}  # fmt: skip
#: What a route that takes a body and names no persona in its path is tried with.
BODIES = {
    "label_verdict": {"label": False},
    "add_persona": {"name": RIVAL, "examples": voices.EXAMPLES},
    "rescore_stored_traffic": {},
    "dismiss_failures": {"all": True},
    "purge_replies": {"conversation_id": "shared", "ids": [f"{RIVAL}-0"]},
    "rescore_log": {"text": voices.DRAFT, "persona": "nobody"},
}


@pytest.fixture(scope="module")
def acme(api):
    """A client with an admin key for `acme_*`."""
    made = api.system.json("key", "create", "--scope", "admin", "--persona", "acme_*")
    api.build_persona(OWN)
    api.score(OWN, voices.DRAFT, id="own-reply", conversation_id="shared")
    with api.client(made["key"]) as client:
        yield client


@pytest.fixture(scope="module")
def rival(api):
    """One of each thing that has an id."""
    for name in RIVALS:
        api.build_persona(name, threshold=0)
        for turn in range(8):
            api.score(name, voices.DRAFT, id=f"{name}-{turn}", conversation_id="shared")
    api.submit_unheard("ACME_secret_typo", "secret-failure")
    run = api.post("/v1/runs/stored", {}, 202)["id"]
    api.ended(f"/v1/runs/{run}")
    build = api.get(f"/v1/personas/{RIVAL}")["last_build"]["id"]
    return SimpleNamespace(reply=f"{RIVAL}-0", run=run, build=build)


def routes(api):
    for path, methods in api.get("/openapi.json")["paths"].items():
        for method, operation in methods.items():
            yield operation, method, path


def rivals_state(api):
    lists = [api.pages("/v1/verdicts", persona=name) for name in RIVALS]
    failures = api.pages("/v1/failures", persona="ACME_secret_typo")
    assert all(lists) and failures
    return lists, failures, api.get(f"/v1/personas/{RIVAL}")["contract"]


def test_no_route_shows_or_changes_what_is_another_customers(api, acme, rival):
    before, closed = rivals_state(api), set()
    for operation, method, path in routes(api):
        name = operation["operationId"]
        if "{name}" in path:
            url = re.sub(r"\{\w+\}", "shared", path.replace("{name}", RIVAL))
            assert acme.request(method, url).status_code == 403, name
            continue
        answers = {}
        for id in ["unknown-id", *vars(rival).values()] if "{" in path else ["unknown-id"]:
            answer = acme.request(method, re.sub(r"\{\w+\}", id, path), json=BODIES.get(name))
            answers[id] = answer.status_code, answer.text.replace(id, "ID")
        assert len(set(answers.values())) == 1, f"{name} tells another's id from an unknown one"
        if "concerns every persona" in answer.text:
            closed.add(name)
            continue
        assert name in BODIES or "requestBody" not in operation, f"give {name} a body to try"
        shown = answer.text
        if name == "rescore_stored_traffic":
            run = api.ended(answer.headers["location"])
            shown = acme.get(f"/v1/runs/{run['id']}/results").text
            assert OWN in shown and run["broken"] == 0
        if name != "add_persona":  # Its refusal repeats the name that was asked for.
            assert "secret" not in shown and rival.run not in shown, name
    assert closed == INSTALLATION
    assert rivals_state(api) == before


def test_lists_hold_the_keys_own_and_refuse_a_filter_for_another(acme, rival):
    for path in ("/v1/verdicts", "/v1/alerts", "/v1/conversations"):
        assert {item["persona"] for item in acme.get(path).json()["items"]} == {OWN}
    for path in ("/v1/verdicts", "/v1/episodes", "/v1/failures", "/v1/likenesses"):
        assert acme.get(path, params={"persona": RIVAL}).status_code == 403
    assert acme.get("/v1/verdicts/own-reply").json()["draft"] == voices.DRAFT


def test_a_log_cannot_borrow_another_customers_persona_or_live_verdict(api, acme, rival):
    def upload(*records, **query):
        return acme.post("/v1/runs", params=query, content="\n".join(map(json.dumps, records)))

    theirs = {"id": rival.reply, "text": voices.DRAFT}
    assert upload(theirs, persona=RIVAL).status_code == 403
    assert upload(theirs, persona=OWN, speaker=f"x={RIVAL}").status_code == 403
    named = [theirs | {"persona": name} for name in (OWN, RIVAL)]
    run = api.ended(upload(*named).headers["location"])
    assert (run["replies"], run["broken"]) == (1, 1)
    assert run["id"] in acme.get("/v1/runs").text
    compared = acme.get(f"/v1/runs/{run['id']}/comparison/live")
    assert "no judged reply in common" in compared.text
    assert acme.get(f"/v1/runs/{run['id']}/comparison/{rival.run}").status_code == 404


@pytest.mark.parametrize("batch", [False, True])
def test_a_limited_key_cannot_find_or_take_another_customers_id(acme, rival, batch):
    def send(id):
        reply = {"id": id, "text": voices.DRAFT}
        path = f"/v1/personas/{OWN}/replies" + "/batch" * batch
        return acme.post(path, json={"replies": [reply]} if batch else reply)

    assert send(rival.reply).json() == send("unused").json()
    assert f"'{OWN}/'" in send("unused").json()["error"]["message"]
    for id in (f"{OWN}/1", str(uuid.uuid4())):
        assert send(id).status_code == 200
        assert acme.get(f"/v1/replies/{in_path(id)}").json()["id"] == id


def test_a_review_key_does_an_owners_job_for_its_personas(api):
    made = api.system.json("key", "create", "--scope", "review", "--persona", "owned")
    with api.client(made["key"]) as owner:
        added = owner.post("/v1/personas", json={"name": "owned", "examples": voices.EXAMPLES})
        api.ended(added.headers["location"])
        assert owner.get(added.headers["location"]).json()["state"] == "finished"
        asked = [{"role": "user", "content": text} for text in ("Hello?", "Is it raining?")]
        id = api.score("owned", voices.DRAFT, messages=asked)["id"]
        labelled = owner.patch(f"/v1/verdicts/{id}", json={"label": False}).json()
        assert (labelled["label"], labelled["user_message"]) == (False, "Is it raining?")
        assert owner.get(f"/v1/replies/{id}").json()["text"] == voices.DRAFT
        assert [one["name"] for one in owner.get("/v1/personas").json()["items"]] == ["owned"]
        assert owner.delete("/v1/personas/owned").status_code == 403


@pytest.mark.parametrize("pattern", ["", "acme ", "*-bot", "a*b*", "acme/bot", "acme\n*"])
def test_a_limit_that_no_persona_could_meet_is_refused(pattern):
    with pytest.raises(InvalidInput, match="personas"):
        parse(keys.NewKey, {"name": "acme", "personas": [pattern]})


def test_a_customers_admin_key_does_not_count_as_the_installations(configure):
    keys.create(keys.NewKey(name="acme", scope="admin", personas=["acme-*"]))
    assert keys.ensure_admin().personas == []
    assert keys.ensure_admin() is None


def test_no_route_ignores_a_query_that_it_does_not_know(api, rival):
    before = rivals_state(api)
    for operation, method, path in routes(api):
        if path.startswith("/v1/"):
            url = re.sub(r"\{\w+\}", RIVAL, path)
            body = BODIES.get(operation["operationId"])
            answer = api.http.request(method, url, params={"dry_run": "true"}, json=body)
            assert re.search("no query|`dry_run`", answer.text), path
    assert rivals_state(api) == before
