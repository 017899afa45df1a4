from tests.support import voices
from tests.support.servers import eventually


def test_a_dead_delivery_shows_its_attempt_and_is_replayed_under_its_id(api, persona, receiver):
    new = {"url": receiver.url, "allow_private": True, "personas": [persona]}
    endpoint = api.post("/v1/webhooks", new | {"events": ["reply.drifted"]}, 201)
    path, own = f"/v1/webhooks/{endpoint['id']}", {"endpoint_id": endpoint["id"]}
    receiver.status = 410
    reply_id = api.score(persona, voices.DRAFT)["id"]
    [dead] = eventually(lambda: api.pages("/v1/deliveries", state="dead", **own))
    assert (dead["type"], dead["reply_id"]) == ("reply.drifted", reply_id)
    [listed] = api.pages("/v1/webhooks")
    assert (listed["dead"], listed["disabled"]) == (1, True)
    assert endpoint["secret"] not in str(listed)
    assert f'{{endpoint="{endpoint["id"]}",state="dead"}} 1.0' in api.http.get("/metrics").text

    receiver.status = 200
    assert api.post(f"{path}/replay", status=202) == {"replayed": 1}
    [delivered] = eventually(lambda: api.pages("/v1/deliveries", state="delivered", **own))
    assert [attempt["status"] for attempt in delivered["attempts"]] == [410, 200]
    assert [each.headers["webhook-id"] for each in receiver.received] == [dead["id"]] * 2

    api.call("DELETE", path, 204)
    assert api.pages("/v1/deliveries", **own) == api.pages("/v1/webhooks") == []


def test_a_test_event_is_signed_with_both_secrets_after_a_rotation(api, receiver):
    new = {"url": receiver.url, "allow_private": True, "personas": ["nobody"]}
    endpoint = api.post("/v1/webhooks", new, 201)
    path = f"/v1/webhooks/{endpoint['id']}"
    rotated = api.post(f"{path}/rotate")
    assert rotated["secret"] != endpoint["secret"]
    assert api.post(f"{path}/test")["error"] is None
    for secret in (endpoint["secret"], rotated["secret"]):
        assert receiver.received[0].verify(secret)["type"] == "test"
    receiver.status = 500
    assert api.post(f"{path}/test")["status"] == 500
    api.call("DELETE", path, 204)
    api.post(f"{path}/test", status=404)


def test_a_private_address_takes_the_flag_and_a_url_must_be_one(api, receiver):
    assert "public" in api.post("/v1/webhooks", {"url": receiver.url}, 422)["error"]["message"]
    for url in ("", "hook", receiver.url + "\0", receiver.url + "\ud800"):
        api.post("/v1/webhooks", {"url": url, "allow_private": True}, 422)
    assert api.pages("/v1/webhooks") == receiver.received == []
