import re

import pytest

from tests.support import voices
from tests.support.servers import eventually

SCORING = {"score_reply", "score_batch", "read_verdict"}
REVIEW = {
    "list_personas", "add_persona", "read_persona", "change_contract", "rebuild_persona",
    "read_build", "roll_back_persona", "calibrate_persona", "compare_personas", "read_verdict",
    "list_verdicts", "read_transcript", "label_verdict", "list_alerts", "list_episodes",
    "list_conversations", "read_conversation", "list_failures", "retry_failures", "rescore_log",
    "rescore_stored_traffic", "list_runs", "read_run", "download_results", "compare_runs",
}  # fmt: skip


@pytest.fixture(scope="module")
def api(embedded_api):
    return embedded_api


@pytest.fixture(scope="module")
def scoring_key(api):
    return api.system.json("key", "create", "chatbot")["key"]


def operations(api):
    return [
        (operation["operationId"], method, re.sub(r"\{\w+\}", "x", path))
        for path, methods in api.get("/openapi.json")["paths"].items()
        for method, operation in methods.items()
    ]


@pytest.mark.parametrize("key", [None, "wrong"])
def test_everything_but_healthz_needs_a_key(api, key):
    hidden = [("", "get", path) for path in ("/openapi.json", "/docs", "/docs/swagger-ui.css")]
    with api.client(key) as stranger:
        answers = {
            (method, path): stranger.request(method, path)
            for _, method, path in operations(api) + hidden
        }
    assert answers.pop(("get", "/healthz")).json() == {"status": "ok"}
    assert {answer.status_code for answer in answers.values()} == {401}
    assert answers["get", "/metrics"].json()["error"]["code"] == "unauthorized"
    assert answers["get", "/metrics"].headers["www-authenticate"] == "Bearer"


def allowed_to(api, scope):
    with api.client(api.system.json("key", "create", "--scope", scope)["key"]) as client:
        return {
            name
            for name, method, path in operations(api)
            if path.startswith(("/v1/", "/metrics"))
            and client.request(method, path).status_code != 403
        }


def test_each_scope_opens_its_own_routes(api):
    assert allowed_to(api, "score") == SCORING
    assert allowed_to(api, "chat") == {"read_verdict"}
    assert allowed_to(api, "review") == REVIEW


def test_a_scoring_key_gets_text_back_only_by_sending_it(api, scoring_key, persona):
    with api.client(scoring_key) as chatbot:
        sent = chatbot.post(f"/v1/personas/{persona}/replies", json={"text": voices.DRAFT}).json()
        assert "“" in str(sent["reasons"])
        polled = chatbot.get(f"/v1/replies/{sent['id']}").json()
        body = {"id": sent["id"], "text": voices.DRAFT}
        assert chatbot.post(f"/v1/personas/{persona}/replies", json=body).json() == sent
    assert (polled["score"], polled["text"]) == (sent["score"], None)
    assert "“" not in str(polled["reasons"])


def test_a_key_is_stored_hashed_and_a_running_server_refuses_it_once_revoked(api):
    made = api.system.json("key", "create", "operator", "--scope", "admin")
    with api.client(made["key"]) as operator:
        assert operator.get("/v1/personas").status_code == 200
        listing = api.system.run("key", "list").stdout
        assert made["id"] in listing
        assert made["key"] not in listing
        for file in (api.system.folder / "home").iterdir():
            assert made["key"].encode() not in file.read_bytes()
        api.system.run("key", "revoke", made["id"])
        eventually(lambda: operator.get("/v1/personas").status_code == 401, seconds=10)
    assert "no key" in api.system.error("key", "revoke", "none")


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("batch", [True, False])
def test_a_scoring_key_reads_only_what_it_sent(api, scoring_key, persona, wait, batch):
    reply = {"id": persona, "text": voices.DRAFT, "metadata": {"user": "Ann"}}
    path, poll = f"/v1/personas/{persona}/replies", f"/v1/replies/{persona}"
    other_key = api.system.json("key", "create", "other")["key"]
    with api.client(scoring_key) as chatbot, api.client(other_key) as other:
        unknown = other.get(poll)
        body = {"replies": [reply]} if batch else reply
        assert chatbot.post(path + "/batch" * batch, json=body | {"wait": wait}).is_success
        assert api.verdict(persona)["metadata"] == chatbot.get(poll).json()["metadata"] != {}
        assert other.post(path, json=reply | {"metadata": {}}).json()["metadata"] == {}
        assert (other.get(poll).status_code, other.get(poll).text) == (404, unknown.text)
        assert other.post(path, json={"text": "Aye.", "sender": "x"}).status_code == 422


def test_every_list_refuses_an_unknown_filter(api):
    lists = [
        re.sub(r"\{\w+\}", "x", path)
        for path, methods in api.get("/openapi.json")["paths"].items()
        if "schemas/Page_" in str(methods.get("get"))
    ]
    assert "/v1/personas" in lists
    for path in lists:
        assert "`colour` is not valid" in api.get(path, 422, colour="red")["error"]["message"]
    assert api.get("/v1/personas", limit=1000) == api.get("/v1/personas")
