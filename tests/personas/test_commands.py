import json

import pytest

from tests.support import services, voices
from tests.support.system import System


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    with System(tmp_path_factory.mktemp("commands")) as shared:
        shared.add_persona("moss", "--audience", "support")
        yield shared


def test_show_gives_the_contract_and_the_fingerprints_health(system):
    shown = system.run("persona", "show", "moss").stdout
    for part in ("warn above 0.20", "Version 1 (active)", "Stability", "Distinctiveness", "Traits"):
        assert part in shown


def test_compare_ranks_personas_that_sound_alike_first(system):
    speakers = [{"persona": "Twin", "text": text} for text in voices.EXAMPLES[20:]]
    speakers += [{"persona": "plain", "text": voices.plain_reply(seed)} for seed in range(40)]
    log = system.write("cast.jsonl", speakers)
    assert "--speaker" in system.error("persona", "add", "nobody", "--examples", log)
    for name in ("twin", "plain"):
        system.run("persona", "add", name, "--examples", log)
    pairs = system.json("persona", "compare", "moss", "twin", "plain")
    assert pairs[0]["personas"] == ["moss", "twin"]
    assert pairs[0]["likeness"] > 0.5 > pairs[1]["likeness"]
    assert system.json("persona", "compare", "moss", "twin", "plain", "--top", 1) == pairs[:1]


def test_calibrate_makes_a_version_that_rollback_undoes(system):
    system.run(
        "persona", "add", "half", "--examples", system.write("a.jsonl", voices.EXAMPLES[:25])
    )
    other = system.write("other.jsonl", [voices.plain_reply(seed) for seed in range(60)])
    assert "another voice" in system.error("calibrate", "half", other)
    unlabelled = system.write("unlabelled.jsonl", voices.EXAMPLES[25:])
    assert system.json("calibrate", "half", unlabelled)["table"] == []
    system.run("persona", "rollback", "half")
    labelled = [{"text": text, "label": "in_voice"} for text in voices.EXAMPLES[25:]]
    labelled += [{"text": voices.plain_reply(seed), "label": "off_voice"} for seed in range(25)]
    result = system.json("calibrate", "half", system.write("labelled.jsonl", labelled))
    assert result["version"] == 3
    assert result["recommended"] in [row["threshold"] for row in result["table"]]
    assert system.json("persona", "rollback", "half")["fingerprint_version"] == 1


def test_a_card_and_an_llm_make_a_persona(system, vendors):
    card = {"name": "Moss", "description": voices.PROMPT, "first_mes": voices.IN_VOICE[0]}
    path = system.write("card.json", json.dumps(card))
    env = vendors.env | {"VOICEDRIFT_LLM_MODEL": "loopback"}
    built = system.json("persona", "add", "carded", "--card", path, env=env)
    assert built["versions"][0]["replies"] == 51


def test_a_broken_example_stops_the_build_and_names_its_line(system):
    log = system.write("broken.jsonl", voices.EXAMPLES)
    log.write_text(log.read_text() + '{"text": "cut off\n')
    assert "line 51" in system.error("persona", "add", "broken", "--examples", log)


def test_text_cannot_steer_the_terminal(system, configure):
    configure(VOICEDRIFT_HOME=system.env["VOICEDRIFT_HOME"])
    services.answer(voices.DRAFT, "\x1b[2Jnobody")
    listed = system.run("failures", "list").stdout
    assert "nobody" in listed
    assert "\x1b" not in listed


def test_a_piped_reply_past_the_limit_is_refused(system):
    done = system.run("score", "nobody", "-", input="a" * 500_000, status=1)
    assert "standard input is longer" in done.stderr


def test_a_name_that_is_not_utf8_is_refused_in_a_sentence(system):
    assert "UTF-8" in system.error("persona", "show", "a\udcff")


def test_a_misspelt_workspace_table_is_not_ignored(system):
    path = system.write("other.toml", "[engine.pipeline.drift-detection]\nthreshold = 0.1")
    assert "drift_detection" in system.error(
        "persona", "list", env={"VOICEDRIFT_CONFIG": str(path)}
    )
