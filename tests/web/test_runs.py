import csv
import gzip
import io
import json

from tests.support import voices

TEXTS = [*voices.IN_VOICE, *voices.OFF_VOICE]


def lines(texts):
    return b"".join(json.dumps({"text": text}).encode() + b"\n" for text in texts)


def rescore(api, log, **query):
    started = api.http.post("/v1/runs", params=query, content=log)
    assert started.status_code == 202, started.text
    return api.ended(started.headers["location"])


def download(api, run, format="jsonl"):
    response = api.http.get(f"/v1/runs/{run['id']}/results", params={"format": format})
    assert response.status_code == 200, response.text
    return response.content.decode("utf-8-sig")


def test_an_uploaded_log_comes_back_scored_in_every_form(api, persona):
    texts = [f"{text} {number}" for number in range(300) for text in TEXTS]
    pieces = (lines([text]) for text in texts)
    run = rescore(api, pieces, persona=persona, name="week 1.jsonl")
    assert (run["state"], run["done"], run["source"]) == ("finished", len(texts), "week 1.jsonl")
    verdicts = [json.loads(line) for line in download(api, run).splitlines()]
    assert [verdict["text"] for verdict in verdicts] == texts
    assert sum(verdict["alert"] for verdict in verdicts) == run["alerts"] > 0
    assert [row["text"] for row in csv.DictReader(io.StringIO(download(api, run, "csv")))] == texts
    assert persona in download(api, run, "html")
    assert run["id"] in [each["id"] for each in api.pages("/v1/runs", limit=1)]
    assert api.pages("/v1/verdicts", persona=persona) == []


def test_an_upload_takes_the_options_of_the_command(api, persona):
    log = gzip.compress('who,said\nbot,"Aye, sprout."\nother,Certainly!\n'.encode("utf-16"))
    options = {"column": ["text=said", "persona=who"], "speaker": [f"bot={persona}", "other="]}
    run = rescore(api, log, threshold=0.9, **options)
    verdict = json.loads(download(api, run))
    assert (verdict["text"], verdict["persona"]) == ("Aye, sprout.", persona)
    assert verdict["threshold"] == 0.9


def test_an_unusable_upload_is_refused_under_its_own_name(api, persona):
    query = {"persona": persona, "name": "mine.jsonl"}
    for log in (b"", b"\x1f\x8b\x08\x00\xff broken"):
        message = api.call("POST", "/v1/runs", 422, params=query, content=log)["error"]["message"]
        assert "mine.jsonl" in message
        assert "voicedrift-" not in message
    api.call("POST", "/v1/runs", 404, params={"persona": "nobody"}, content=lines(TEXTS))
    api.get("/v1/runs/none/results", 404)
    assert list(api.uploads.iterdir()) == []


def test_stored_traffic_is_rescored_and_two_runs_compared(api, persona):
    api.post(f"/v1/personas/{persona}/replies/batch", {"replies": [{"text": t} for t in TEXTS]})
    live = api.pages("/v1/verdicts", persona=persona)
    runs = [
        api.post("/v1/runs/stored", {"persona": persona, "threshold": threshold}, 202)["id"]
        for threshold in (0.3, 1)
    ]
    usual, lax = (api.ended(f"/v1/runs/{run}") for run in runs)
    assert usual["alerts"] == sum(verdict["alert"] for verdict in live) > lax["alerts"] == 0
    compared = api.get(f"/v1/runs/{runs[0]}/comparison/{runs[1]}")
    assert (compared["cleared_alerts"], compared["new_alerts"]) == (usual["alerts"], 0)
    assert api.pages("/v1/verdicts", persona=persona) == live
