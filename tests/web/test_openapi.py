import os
import re
from contextlib import contextmanager

from tests.support import voices
from tests.support.browser import chromium
from voicedrift.web.api.access import PAGE_HEADER

# Raise it for a longer search.
EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "5")
# A generated URL must never be stored or called. `test_webhooks` covers these on loopback.
LEFT_OUT = ["add_endpoint", "test_endpoint"]
# These would take other tests' replies from the shared server.
LEFT_OUT += ["purge_replies", "dismiss_failures"]
CLICK_ALL = "buttons => buttons.forEach(button => button.click())"
CONFIG = """
[checks]
enabled = false
not_a_server_error = { enabled = true, expected-statuses = ["2xx", "4xx", "503"] }
status_code_conformance.enabled = true
content_type_conformance.enabled = true
response_schema_conformance.enabled = true

[[operations]]
include-operation-id = ["score_reply", "score_batch", "change_contract", "calibrate_persona"]
parameters = { "path.name" = "fuzzed" }
"""


def test_generated_requests_get_documented_answers_and_no_500(api):
    api.build_persona("fuzzed")
    api.score("fuzzed", voices.DRAFT)
    api.system.write("schemathesis.toml", CONFIG)
    options = [
        f"--header=Authorization: Bearer {api.key}",
        f"--max-examples={EXAMPLES}",
        "--phases=fuzzing",
        "--seed=1",
        "--generation-database=none",
        "--suppress-health-check=all",
        "--request-timeout=120",
        *(f"--exclude-operation-id={name}" for name in LEFT_OUT),
    ]
    print(api.system.run("run", f"{api.url}/openapi.json", *options, program="schemathesis").stdout)
    assert "Traceback" not in api.system.logs()
    assert api.pages("/v1/webhooks") == []


@contextmanager
def manual(api, key):
    """`/docs`, after signing in. Nothing may be loaded from elsewhere."""
    with chromium() as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{api.url}/docs")
        page.locator("[name=key]").fill(key)
        page.keyboard.press("Enter")
        page.get_by_text("/v1/personas/{name}/replies/batch").wait_for()
        yield page
    assert all(url.startswith((api.url, "data:")) for url in asked)


def execute(page, name):
    """An operation's sample, as it stands."""
    block = page.locator(f".opblock[id$='-{name}']")
    if not block.locator(".execute").count():
        # Each open one is drawn again at every step, which takes seconds once there are several.
        page.locator(".opblock.is-open .opblock-summary-control").evaluate_all(CLICK_ALL)
        block.locator(".opblock-summary-control").click()
        block.get_by_role("button", name="Try it out").click()
    with page.expect_response(re.compile("/v1/")) as answered:
        block.locator(".execute").click()
    return answered.value


def test_the_manuals_samples_run_twice_once_signed_in(embedded_api):
    names = [
        "change_contract", "score_reply", "score_batch", "roll_back_persona", "rebuild_persona",
        "list_personas", "list_verdicts", "rescore_stored_traffic", "dismiss_failures",
        "purge_replies",
    ]  # fmt: skip
    with manual(embedded_api, embedded_api.key) as page:
        embedded_api.ended(execute(page, "add_persona").headers["location"])
        for name in names:
            for _ in range(2):
                answer = execute(page, name)
                assert answer.ok, answer.text()
                if "location" in answer.headers:
                    assert embedded_api.ended(answer.headers["location"])["state"] == "finished"
    assert len(embedded_api.pages("/v1/verdicts", persona="sample")) == 6


def test_every_json_body_has_a_sample(embedded_api):
    for methods in embedded_api.get("/openapi.json")["paths"].values():
        for operation in methods.values():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            assert body is None or "example" in body, operation["operationId"]


def test_the_manual_acts_as_its_key_and_only_with_both_cookie_and_token(embedded_api):
    made = embedded_api.system.json("key", "create", "--scope", "review", "--persona", "nobody")
    with manual(embedded_api, made["key"]) as page:
        assert execute(page, "change_contract").status == 403
        listed = execute(page, "list_personas")
        assert listed.json()["items"] == []
        token = {PAGE_HEADER: listed.request.header_value(PAGE_HEADER)}
        cookie = {"Cookie": listed.request.header_value("cookie")}
    with embedded_api.client(None) as other:
        sent = [cookie | token, cookie, token, cookie | {PAGE_HEADER: "wrong"}]
        statuses = [other.post("/v1/failures/retry", headers=each).status_code for each in sent]
    assert statuses == [202, 401, 401, 401]
