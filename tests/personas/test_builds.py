import zlib

import pytest

from tests.support import voices
from tests.support.services import answer, build, build_from_examples, finish, rows, sources_of
from voicedrift import Fingerprint, errors
from voicedrift.models import Event, Member, StoredFingerprint
from voicedrift.models.database import writing
from voicedrift.personas import builds, fingerprints, members, reducer, scenarios
from voicedrift.personas import queries as persona_queries
from voicedrift.personas import service as persona_service
from voicedrift.schemas import ContractChange
from voicedrift.voice.language import language_of


def active(name="moss"):
    return persona_queries.detail(name).fingerprint_version


def loaded():
    return fingerprints.load(max(rows(StoredFingerprint), key=lambda row: row.version).id)


def test_scenarios_and_examples_combine_and_plain_answers_are_asked_for_once(llm):
    assert build(prompt=voices.PROMPT, examples=voices.IN_VOICE).state == "finished"
    assert (len(loaded().replies), len(llm.requests)) == (54, 115 + 50)
    assert voices.plain_reply("Hi!") in loaded().contrast
    assert finish(builds.rebuild("moss", sources_of())).version == active() == 2
    assert (len(loaded().replies), len(llm.requests)) == (54, 115 + 50 + 115)
    assert rows(Member) == []


def test_real_prompts_replace_at_most_half_of_the_fifty_scenarios():
    assert len(set(scenarios.choose([]))) == 50
    for count, kept in ((3, 3), (200, 25)):
        chosen = scenarios.choose([f"real {number}" for number in range(count)])
        assert (len(chosen), sum(text.startswith("real ") for text in chosen)) == (50, kept)


@pytest.mark.parametrize(
    ("prompt", "language"),
    [
        (voices.PROMPT, "en"),
        ("You are a pirate.", "en"),
        ("Du bist ein alter Gärtner und sprichst langsam.", "de"),
        ("Eres un jardinero viejo y hablas despacio.", "es"),
        ("Tu es un vieux jardinier et tu parles lentement.", "fr"),
    ],
)
def test_plain_answers_are_asked_for_in_the_personas_language(prompt, language):
    assert language_of(prompt) == language


def test_refused_and_empty_members_are_asked_again(llm):
    llm.fail("refusal", 2)
    llm.fail("empty", 2, text="Tea or coffee?")
    assert build(prompt=voices.PROMPT).notes == []
    assert len(loaded().replies) == 50


def test_a_rate_limit_is_waited_out_while_other_members_get_through(llm, monkeypatch):
    for name in ("_MAX_PAUSE", "_LIVE_AHEAD"):
        monkeypatch.setattr(f"voicedrift.coordination.rate_limits.{name}", 0.01)
    last = scenarios.choose([])[-1]
    llm.fail("rate_limit", 6, text=last, retry_after=30)
    assert build(prompt=voices.PROMPT).notes == []


def test_a_few_failed_members_are_left_out_with_a_note(llm):
    llm.fail("refusal", text="Tea or coffee?")
    [note] = build(prompt=voices.PROMPT).notes
    assert note.startswith("1 of 50 replies were left out")


def test_a_failed_rebuild_says_why_and_leaves_the_active_version(db, llm):
    build_from_examples()
    llm.fail("bad_key")
    failed = finish(builds.rebuild("moss", sources_of(voices.EXAMPLES[:25], prompt=voices.PROMPT)))
    assert failed.state == "failed"
    assert "25 of the 30" in failed.error
    assert "OPENAI_API_KEY" in failed.error
    assert len(llm.requests) == 140, "a permanent error is not retried"
    assert active() == answer(voices.DRAFT).fingerprint_version == 1
    assert len(rows(Event, Event.type == "build.failed")) == 1


def test_a_persona_whose_first_build_failed_can_be_added_again(llm):
    llm.fail("quota")
    assert build(prompt=voices.PROMPT).state == "failed"
    assert "no fingerprint" in str(answer(voices.DRAFT))
    assert build_from_examples().version == 1
    with pytest.raises(errors.Conflict):
        build_from_examples()


def test_a_model_tuned_into_the_persona_gives_no_contrast(llm):
    llm.chat = lambda messages: voices.llm([{"content": voices.PROMPT}, messages[-1]])
    assert "sounds the same" in build(prompt=voices.PROMPT).notes[0]
    assert not loaded().contrast


def test_examples_alone_need_twenty_and_are_noisy_under_thirty(configure):
    with pytest.raises(errors.InvalidInput, match="at least 20"):
        build(examples=voices.EXAMPLES[:19])
    assert persona_queries.summaries() == []
    assert "noisy" in " ".join(build(examples=voices.EXAMPLES[:25]).notes)


def test_a_prompt_alone_needs_an_llm(configure):
    with pytest.raises(errors.BadSetting, match="VOICEDRIFT_LLM_MODEL"):
        build(prompt=voices.PROMPT)


def test_a_build_is_reduced_once_and_not_before_its_members_are_done(db):
    build_id = builds.add("moss", sources_of(voices.EXAMPLES), ContractChange())
    for member_id in members.waiting(build_id)[1:] * 2:
        members.make(member_id)
    reducer.reduce(build_id)
    assert (builds.status(build_id).state, builds.status(build_id).done) == ("building", 49)
    finish(build_id)
    reducer.reduce(build_id)
    assert len(rows(StoredFingerprint)) == len(rows(Event)) == 1


def test_of_two_rebuilds_at_once_the_later_request_is_active(db, add_persona):
    build_from_examples()
    earlier, later = (builds.rebuild("moss", sources_of()) for _ in range(2))
    assert (finish(later).version, finish(earlier).version, active()) == (2, 3, 2)


def test_rollback_walks_back_through_the_versions(configure):
    build_from_examples()
    finish(builds.rebuild("moss", sources_of(voices.EXAMPLES[:40])))
    persona_service.rollback("moss")
    assert answer(voices.DRAFT).fingerprint_version == 1
    with pytest.raises(errors.Conflict):
        persona_service.rollback("moss")
    persona_service.rollback("moss", 2)
    assert active() == 2


def test_removing_a_persona_ends_its_build(db):
    build_id = builds.add("moss", sources_of(voices.EXAMPLES), ContractChange())
    waiting = members.waiting(build_id)
    persona_service.remove("moss")
    members.make(waiting[0])
    reducer.reduce(build_id)
    assert rows(Member) == rows(StoredFingerprint) == persona_queries.summaries() == []


def test_a_rebuild_after_a_rollback_does_not_bring_the_undone_sources_back(configure):
    build(examples=voices.EXAMPLES[:24])
    with writing() as db:
        persona = fingerprints.lock_persona(db, "moss")
        fingerprints.add_version(db, persona, loaded(), origin="calibration", prompt=None)
    finish(builds.rebuild("moss", sources_of(voices.EXAMPLES[:22])))
    persona_service.rollback("moss")
    assert builds.status(builds.rebuild("moss", sources_of())).members == 24


def inventive(messages):
    """An LLM that invents moments, and restates replies as it is asked to."""
    asked = messages[-1]["content"]
    if "Invent one" in asked:
        number = zlib.crc32(asked.encode())
        return f"Sure:\n**USER:** Where is it?\nBOT: Which?\nUSER: Order {number}.\nTOOL: shipped"
    if "Your tool returned" in asked:
        return f"Order {asked.split()[1]} It's on the cart, sprout. {voices.IN_VOICE[0]}"
    return voices.llm(messages)


def test_the_llm_invents_the_bots_own_moments_and_says_a_share_out_of_voice(llm):
    llm.chat = inventive
    assert build(prompt=voices.PROMPT).notes == []
    assert (len(loaded().replies), len(loaded().contrast)) == (90, 50 + 45)
    [turns, *_] = [r.body["messages"] for r in llm.requests if len(r.body["messages"]) > 2]
    assert [turn["role"] for turn in turns] == ["system", "user", "assistant", "user"]
    assert turns[-1]["content"].endswith("[Your tool returned: shipped]")
    fifty = Fingerprint.from_replies(voices.EXAMPLES)
    assert loaded().mean_vector == pytest.approx(fifty.mean_vector, abs=1e-6)


@pytest.mark.parametrize("answer", ["I can't do that.", "BOT: Hello!", "USER:", "{}"])
def test_an_answer_without_turns_is_no_moment(answer):
    assert scenarios.read_moment(answer) == []


def test_restatements_that_are_refused_or_echo_the_reply_are_left_out(llm):
    llm.fail("refusal", text="impatient and sarcastic")
    llm.chat = lambda messages: (
        messages[-1]["content"].partition("only.\n\n")[2].replace(".", "!") or voices.llm(messages)
    )
    assert build(prompt=voices.PROMPT).notes == []
    assert (len(loaded().replies), len(loaded().contrast)) == (50, 50)


def test_a_build_that_ends_while_its_persona_is_read_comes_with_its_version(configure, monkeypatch):
    build_id = builds.add("moss", sources_of(voices.EXAMPLES), ContractChange())
    status = builds.status

    def finish_first(*arguments):
        monkeypatch.setattr(builds, "status", status)
        return finish(build_id)

    monkeypatch.setattr(builds, "status", finish_first)
    detail = persona_queries.detail("moss")
    assert (detail.last_build.state, detail.fingerprint_version) == ("finished", 1)
