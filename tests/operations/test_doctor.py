import json
import signal

import pytest

from tests.support import voices
from tests.support.servers import eventually, free_port
from tests.support.services import answer, change
from tests.support.vendors import KEY
from voicedrift.models import Delivery, Endpoint, Reply
from voicedrift.operations import checks
from voicedrift.replies import service as reply_service
from voicedrift.schemas import Submission
from voicedrift.webhooks import service as webhook_service


def said(report, status):
    """Each check's messages of that status."""
    found = {}
    for finding in report["findings"]:
        if finding["status"] == status:
            found[finding["check"]] = found.get(finding["check"], "") + finding["message"]
    return found


def problems(check):
    return [finding.message for finding in check() if finding.status == "problem"]


def test_a_new_workspace_is_well_and_is_told_what_to_do_next(system):
    printed = system.run("doctor").stdout
    assert "voicedrift persona add" in printed
    assert printed.endswith("No problem found.\n")


def test_a_bad_workspace_file_is_named(system):
    system.write("voicedrift.toml", "[engine.pipeline.drift_detection]\nthreshold = 3\n")
    report = system.json("doctor", status=1)
    assert not report["ok"]
    assert "`threshold` in voicedrift.toml" in said(report, "problem")["settings"]


def test_each_part_that_is_down_names_its_setting_and_no_secret(system, vendors):
    vendors.fail("bad_key")
    system.env |= vendors.env | {
        "VOICEDRIFT_BROKER_URL": f"redis://:hunter2@127.0.0.1:{free_port()}",
        "VOICEDRIFT_DATABASE_URL": f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db",
        "VOICEDRIFT_EMBEDDER": "voyage",
        "VOICEDRIFT_LLM_MODEL": "loopback",
    }
    done = system.run("doctor", "--json", "--timeout", 300, status=1)
    found = said(json.loads(done.stdout), "problem")
    assert "VOICEDRIFT_BROKER_URL" in found["broker"]
    assert "VOICEDRIFT_DATABASE_URL" in found["database"]
    assert "VOYAGE_API_KEY" in found["embedder"]
    assert "OPENAI_API_KEY" in found["llm"]
    assert len(vendors.requests) == 2
    assert not any(secret in done.stdout + done.stderr for secret in ("hunter2", KEY))


def test_parts_that_hang_do_not_hang_the_doctor(distributed, redis_server, vendors):
    vendors.fail("hang")
    redis_server.process.send_signal(signal.SIGSTOP)
    env = vendors.env | {"VOICEDRIFT_LLM_MODEL": "loopback"}
    found = said(distributed.json("doctor", "--timeout", 1, status=1, env=env), "problem")
    assert "No answer within 1 s" in found["broker"]
    assert "No answer within 1 s" in found["llm"]


def test_it_finds_unserved_queues_a_missing_schedule_and_workers_that_disagree(
    distributed, redis_server, postgres
):
    redis_server.client.config_set("maxmemory-policy", "volatile-lru", "appendonly", "no")
    other = distributed.write("other.toml", "[engine.pipeline.drift_detection]\nthreshold = 0.2\n")
    env = {
        "VOICEDRIFT_DATABASE_URL": postgres.new_database(),
        "VOICEDRIFT_CONFIG": str(other),
        "VOICEDRIFT_EMBEDDER": "openai",
        "OPENAI_API_KEY": KEY,
    }
    distributed.start("worker", "--queue", "webhooks", env=env)
    eventually(lambda: redis_server.client.pubsub_numpat(), 300)

    report = distributed.json("doctor", "--timeout", 300, status=1)
    found, advice = said(report, "problem")["workers"], said(report, "advice")["broker"]
    assert "`voicedrift worker --queue live --queue llm --queue bulk`" in found
    assert "`voicedrift schedule`" in found
    assert "set the same VOICEDRIFT_DATABASE_URL" in found
    assert "`threshold` in voicedrift.toml is 0.2, but here it is 0.3" in found
    assert "the embedder is openai:" in found
    assert "appendonly yes" in advice
    assert "noeviction" in advice
    assert "No live process" in distributed.error("doctor", "--ping", "live", "--timeout", 1)


def test_personas_that_no_longer_fit_the_settings_are_named(configure, add_persona):
    add_persona("moss", action="auto_recover")
    [no_llm] = problems(checks.check_personas)
    assert "'moss' is set to auto_recover" in no_llm
    configure(VOICEDRIFT_LLM_MODEL="any", OPENAI_API_KEY=KEY)
    assert problems(checks.check_personas) == []
    configure(VOICEDRIFT_EMBEDDER="voyage")
    [other_embedder] = problems(checks.check_personas)
    assert "voicedrift persona rebuild" in other_embedder


def test_failed_and_overdue_replies_are_counted(db, add_persona):
    add_persona()
    reply_service.accept([Submission.of("moss", text="Aye.", id="late")])
    assert problems(checks.check_work) == []
    change(Reply, due_at=1)
    answer("Aye.", persona="nobody")
    failed, late = problems(checks.check_work)
    assert failed.startswith("Replies given up on: 1;")
    assert late.startswith("Overdue replies and builds: 1;")


@pytest.mark.parametrize("disabled", [False, True])
def test_dead_deliveries_name_the_endpoint_but_not_its_url(add_persona, disabled):
    add_persona()
    added = webhook_service.add(
        webhook_service.NewEndpoint(url="http://127.0.0.1/secret", allow_private=True)
    )
    answer(voices.DRAFT)
    assert problems(checks.check_webhooks) == []
    change(Delivery, state="dead")
    change(Endpoint, disabled=disabled)
    [dead] = problems(checks.check_webhooks)
    assert f"voicedrift webhook replay {added.id}" in dead
    assert ("410" in dead) == disabled
    assert "secret" not in dead
