import os

from tests.support import voices
from tests.support.browser import chromium

# Raise it for a longer search.
EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "5")
# A generated URL must never be stored or called. `test_webhooks` covers these on loopback.
LEFT_OUT = ["add_endpoint", "test_endpoint"]
# These would take other tests' replies from the shared server.
LEFT_OUT += ["purge_replies", "dismiss_failures"]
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
    api.add_persona("fuzzed")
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


def test_the_manual_opens_after_signing_in_and_loads_nothing_from_elsewhere(embedded_api):
    with chromium() as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{embedded_api.url}/docs")
        page.locator("[name=key]").fill(embedded_api.key)
        page.keyboard.press("Enter")
        page.get_by_text("/v1/personas/{name}/replies/batch").wait_for()
    assert all(url.startswith((embedded_api.url, "data:")) for url in asked)
