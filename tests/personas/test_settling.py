import pytest

from benchmarks.bot_sets import BUNDLED, Bot
from tests.support import voices
from tests.support.servers import eventually
from tests.support.services import answer, build, request, rows
from voicedrift import Client
from voicedrift.models import Event, Reply
from voicedrift.personas import queries as persona_queries
from voicedrift.personas import service as persona_service
from voicedrift.personas import settling
from voicedrift.replies import scoring, slow_drift
from voicedrift.schemas import ContractChange
from voicedrift.voice.background import bank

PLAIN = [r.text for r in bank() if r.voice.startswith("assistant-") and r.language == "en"][::4]
SUNNY = Bot(BUNDLED / "sunny.jsonl")
OTHER = SUNNY.texts("scenario") + SUNNY.texts("domain")


def say(texts):
    verdicts = [scored.answer for scored in scoring.score([request(text) for text in texts])]
    settling.settle_all()
    slow_drift.watch(wait=False)
    return verdicts


def alerting(texts):
    return sum(verdict.alert for verdict in say(texts)) / len(texts)


def versions():
    return [version.origin for version in persona_queries.detail("moss").versions]


def drifted():
    return len(rows(Event, Event.type == "persona.drifted"))


@pytest.mark.parametrize("store_text", ["true", "false"])
def test_new_subjects_stop_alerting_after_sixty_replies(db, configure, store_text):
    configure(VOICEDRIFT_STORE_TEXT=store_text)
    build(examples=voices.AT_LEISURE)
    first = say(voices.AT_WORK[:53] + PLAIN[:6])
    assert sum(verdict.alert for verdict in first[:53]) > 15
    assert versions() == ["build"]
    say(voices.AT_WORK[53:54])
    assert versions() == ["build", "settling"]
    assert alerting(voices.AT_WORK[54:]) <= 0.1
    assert alerting(PLAIN[6:26]) >= 0.8
    assert drifted() == 0
    assert {row.id: row.score for row in rows(Reply)}.items() >= {
        v.id: v.score for v in first
    }.items()
    assert not any(row.readings for row in rows(Reply))
    assert "first 60 live replies" in persona_queries.detail("moss").versions[1].note


def test_it_happens_once_and_rollback_undoes_it_for_good(configure):
    build(examples=voices.AT_LEISURE)
    score = say(voices.AT_WORK[:60])[0].score
    say(voices.AT_WORK)
    persona_service.rollback("moss")
    assert say(voices.AT_WORK)[0].score == score
    assert (versions(), persona_queries.detail("moss").fingerprint_version) == (
        ["build", "settling"],
        1,
    )


@pytest.mark.parametrize("traffic", [PLAIN, OTHER], ids=["plain assistant", "another persona"])
def test_a_bot_that_is_broken_from_the_start_is_not_absorbed(configure, traffic):
    build(examples=voices.EXAMPLES)
    say(traffic[:60])
    assert drifted() == 1
    assert alerting(traffic[60:]) >= 0.8
    assert "another voice" in persona_queries.detail("moss").versions[1].note


def test_a_look_alike_with_phrases_of_its_own_loosens_nothing(configure):
    build(examples=voices.AT_LEISURE)
    first = say(voices.LOOK_ALIKE[:60])
    assert "nothing was loosened" in persona_queries.detail("moss").versions[1].note
    assert drifted() == 1
    assert [v.score for v in say(voices.LOOK_ALIKE[:60])] == [v.score for v in first]


def test_required_wording_does_not_make_a_look_alike(configure):
    notice = "Calls are recorded for training purposes under our privacy policy, available online."
    build(examples=voices.AT_LEISURE)
    persona_service.set_contract("moss", ContractChange(allow=[notice]))
    say([f"{text} {notice}" for text in voices.AT_WORK[:60]])
    assert alerting(voices.AT_WORK[60:]) <= 0.1


def test_cosine_scoring_never_settles(configure):
    build(contract={"scoring": "cosine"}, examples=voices.AT_LEISURE)
    say(voices.AT_WORK)
    assert versions() == ["build"]


def test_one_reply_sixty_times_settles_nothing(configure):
    build(examples=voices.EXAMPLES)
    say([voices.DRAFT] * 70)
    assert versions() == ["build"]
    assert answer(voices.DRAFT).alert


def test_health_warns_of_many_alerts_and_block_says_what_it_would_hit(configure):
    build(examples=voices.EXAMPLES)
    say(voices.IN_VOICE * 3 + [voices.plain_reply(seed) for seed in range(8)])
    assert (
        "40% of its latest 20 replies alert" in persona_queries.detail("moss").health["warnings"][0]
    )
    assert persona_service.set_contract("moss", ContractChange(action="block")).recent.alerts == 8
    assert persona_service.set_contract("moss", ContractChange(max_words=3)).recent.alert_rate == 1


def test_real_workers_settle_it_with_no_command(distributed):
    examples = distributed.write("examples.jsonl", voices.AT_LEISURE)
    distributed.run(
        "persona", "add", "moss", "--examples", examples, env={"VOICEDRIFT_BROKER_URL": ""}
    )
    distributed.start("worker")
    client = Client(distributed.env["VOICEDRIFT_BROKER_URL"])
    for text in voices.AT_WORK[:60]:
        client.check("moss", text, timeout=60)
    eventually(lambda: client.check("moss", "Ok.", timeout=60).fingerprint_version == 2)
    shown = distributed.run("persona", "show", "moss").stdout
    assert "Version 2 (active): settling" in shown
    assert "To undo" in shown
    assert (
        "would have blocked"
        in distributed.run("persona", "set", "moss", "--action", "block").stdout
    )


def test_a_rescore_on_new_subjects_says_so_and_names_the_cure(system):
    system.run("persona", "add", "moss", "--examples", system.write("a.jsonl", voices.AT_LEISURE))
    for texts, told in ((voices.AT_WORK, True), (PLAIN, False), (voices.LOOK_ALIKE, False)):
        shown = system.run("rescore", system.write("log.jsonl", texts), "--persona", "moss").stdout
        assert ("new subjects" in shown) == ("voicedrift calibrate moss" in shown) == told
