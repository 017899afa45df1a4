"""`voicedrift worker`, and what commands say when something is wrong."""

import os
import signal

import psycopg
import pytest

from tests.support import services, voices
from tests.support.servers import eventually, free_port
from voicedrift import Client
from voicedrift.broker.app import create_app
from voicedrift.personas import queries as persona_queries
from voicedrift.replies import queries as reply_queries


def test_one_command_runs_every_role_restarts_the_dead_and_stops_them_all(
    distributed, redis_server, configure, add_persona
):
    configure(VOICEDRIFT_DATABASE_URL=distributed.env["VOICEDRIFT_DATABASE_URL"])
    add_persona("moss")
    early = Client(redis_server.url).submit("moss", voices.DRAFT, timeout=60)
    hosts = {"CELERY_BEAT_SCHEDULER": "missing:Scheduler", "CELERY_WORKER_POOL": "missing:Pool"}
    parent = distributed.start("worker", env=hosts)
    control = create_app(redis_server.url).control

    def roles():
        names = control.inspect(timeout=1, limit=6).ping() or {}
        return sorted(name.partition("-")[0] for name in names)

    everyone = ["bulk", "bulk", "live", "llm", "schedule", "webhooks"]
    eventually(lambda: roles() == everyone, 300)
    assert early.result(60).outcome == "warned"

    asked = control.inspect(timeout=60, limit=1, pattern="live-*", matcher="glob")
    [live] = asked.stats().values()
    os.kill(live["pid"], signal.SIGKILL)
    eventually(lambda: "The live process ended" in distributed.logs())
    assert Client(redis_server.url).check("moss", voices.DRAFT, timeout=300).alert

    parent.terminate()
    assert parent.wait(120) == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(parent.pid, 0)
    assert "Traceback" not in distributed.logs()


CLOSED = f"127.0.0.1:{free_port()}"


@pytest.mark.parametrize(
    ("command", "env", "words"),
    [
        ("score nobody Aye.", {}, "No persona is named 'nobody'"),
        ("worker", {"VOICEDRIFT_EMBEDDER": "voyage"}, "VOYAGE_API_KEY"),
        ("worker", {"VOICEDRIFT_BROKER_URL": f"redis://:hunter2@{CLOSED}"}, "start Redis"),
        ("flower", {"VOICEDRIFT_BROKER_URL": f"redis://:hunter2@{CLOSED}"}, "start Redis"),
        ("schedule", {"VOICEDRIFT_BROKER_URL": f"redis://:hunter2@{CLOSED}"}, "start Redis"),
        ("worker", {"VOICEDRIFT_BROKER_URL": f"amqp://:hunter2@{CLOSED}"}, "redis://"),
        ("worker", {"VOICEDRIFT_DATABASE_URL": f"postgres://a:hunter2@{CLOSED}/b"}, "database at"),
        ("migrate", {"VOICEDRIFT_DATABASE_URL": f"postgres://a:b@hunter2@{CLOSED}/b"}, "%40"),
        ("worker", {"VOICEDRIFT_MAX_BACKLOG": "many"}, "VOICEDRIFT_MAX_BACKLOG"),
        ("worker", {"VOICEDRIFT_CONFIG": "broken.toml"}, "broken.toml cannot be read"),
    ],
)
def test_a_fault_is_one_sentence_without_a_password(system, command, env, words):
    system.write("broken.toml", "[engine\n")
    said = system.error(*command.split(), env=env)
    assert words in said
    assert "hunter2" not in said


def test_a_database_user_who_may_not_make_tables_is_told_so(system, postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as owner:
        owner.execute("CREATE ROLE guest LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    env = {"VOICEDRIFT_DATABASE_URL": url.replace("voicedrift@", "guest@")}
    assert "make the user its owner" in system.error("migrate", env=env)


def test_a_reply_that_a_missing_persona_held_up_is_scored_once_it_exists(system, add_persona):
    services.answer(voices.DRAFT, id="kept")  # Submitted, so nobody waits to be told.
    add_persona("moss")
    assert system.json("failures", "retry") == {"retried": 1}
    assert reply_queries.find("kept").outcome == "warned"


def test_with_the_broker_down_a_build_stores_nothing(system, configure):
    examples = system.write("examples.jsonl", voices.EXAMPLES)
    env = {"VOICEDRIFT_BROKER_URL": f"redis://{CLOSED}"}
    assert "start Redis" in system.error("persona", "add", "moss", "--examples", examples, env=env)
    assert persona_queries.summaries() == []
