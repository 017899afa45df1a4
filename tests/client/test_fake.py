import asyncio

import pytest

from tests.support import voices
from voicedrift.errors import IdConflict, InvalidInput, Overloaded, VerdictTimeout
from voicedrift.testing import FakeClient


def test_replies_ship_by_default_and_calls_are_recorded():
    fake = FakeClient()
    verdict = fake.check("moss", "Aye.", conversation_id="c1", metadata={"a": 1})
    handle = asyncio.run(fake.asubmit("ada", "Hello."))
    assert (verdict.outcome, verdict.text, verdict.metadata) == ("shipped", "Aye.", {"a": 1})
    assert handle.result().text == "Hello."
    assert [(call.persona, call.conversation_id) for call in fake.calls] == [
        ("moss", "c1"),
        ("ada", None),
    ]


def test_the_script_plays_in_order():
    fake = FakeClient()
    fake.will_answer("recovered", text="Aye, sprout.")
    fake.will_raise(VerdictTimeout("late"))
    fake.will_raise(Overloaded("full"))
    fake.will_answer("blocked")
    assert fake.check("moss", "Certainly!").text == "Aye, sprout."
    with pytest.raises(VerdictTimeout, match=r"^late$"):
        asyncio.run(fake.acheck("moss", "Certainly!"))
    with pytest.raises(Overloaded):
        fake.submit("moss", "Certainly!")
    assert fake.submit("moss", "Certainly!").result().text is None
    assert fake.check("moss", "Certainly!").outcome == "shipped"


def test_mistakes_fail_as_with_the_real_client():
    fake = FakeClient()
    fake.will_answer("warned")
    assert fake.check("moss", "Aye.", "r1") == fake.check("moss", "Aye.", "r1")
    with pytest.raises(IdConflict):
        fake.check("moss", "Nay.", "r1")
    with pytest.raises(InvalidInput, match="`text`"):
        fake.check("moss", None)
    with pytest.raises(TypeError, match="'txet'"):
        fake.will_answer("recovered", txet="Aye.")


@pytest.mark.parametrize(
    ("persona", "text"),
    [
        ("moss", voices.IN_VOICE[0]),
        *((name, voices.DRAFT) for name in ("moss", "strict", "mended")),
    ],
)
def test_a_scripted_verdict_has_the_shape_of_a_real_one(client, persona, text):
    def shape(verdict):
        filled = {name: bool(value) for name, value in verdict if name != "score"}
        return filled, verdict.score > verdict.threshold

    real, fake = client.check(persona, text, timeout=60), FakeClient()
    fake.will_answer(real.outcome)
    assert shape(fake.check(persona, text)) == shape(real)
