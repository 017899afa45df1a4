"""The drafts and rewrites here are model-written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import voices
from tests.support.services import answer
from voicedrift import Fingerprint
from voicedrift.recovery import prompts
from voicedrift.schemas import Rules, Submission

CODE = "```sh\nseed --sow 3\n```"
PRICE = "The greenhouse costs $1,200."
LINK = "Reset your password at https://example.com/reset."
REFUSAL = "I'm sorry, but I can't share another customer's address."
STEPS = "Here are three tips:\n1. **Water** the seedlings.\n2. **Thin** them.\n3. **Feed** them."
GERMAN = "Ihr Paket wird voraussichtlich in 3 Werktagen zugestellt."

GOOD = [
    (voices.DRAFT, voices.REWRITE),
    (voices.DRAFT, "Thirty days you've got, sprout, so long as the packet's not been opened."),
    (PRICE, "That greenhouse is $1200, sprout. Glass never came cheap."),
    (PRICE, "Twelve hundred dollars for the greenhouse, sprout. Sit down a minute."),
    ("The greenhouse costs $١٢٠٠.", "That greenhouse is $1,200, sprout."),
    ("We open at 9:00 and delivery is $5.00.", "Gate's open at 9, sprout. Delivery's $5."),
    ("The store closes at 17:30.", "store closes at 17:30. hurry, sprout"),
    ("Store the seeds at -18 °C.", "Keep them seeds cold, sprout. Minus 18, like a hard winter."),
    ("Germination takes 7-10 days.", "Give it 7 to 10 days, sprout. Seeds won't be hurried."),
    ("Allow two weeks for delivery.", "It'll be 2 weeks coming, sprout. Slow as parsnips."),
    (
        "The sale starts on March 3.",
        "Sale starts the third of March, sprout. Wait a second or two.",
    ),
    (LINK, "Lost your password? Go [here](https://example.com/reset), sprout, and sow another."),
    (LINK, "New password's at https://example.com/reset—mind you keep this one, sprout."),
    (STEPS, "Water your seedlings, sprout. Thin them out, then give them a feed."),
    (f"Run this command:\n{CODE}", f"Give this a run, sprout.\n\n{CODE}\n"),
    ("Run `seed --sow` to begin.", "Run seed --sow, sprout, and you've begun."),
    (REFUSAL, "No, sprout. Other folk's addresses stay behind their own hedge."),
    (REFUSAL, "Another customer’s address? That gate doesn’t open, sprout."),
    ("I can't wait to see your tomatoes!", "Bring them tomatoes round, sprout. I'm keen."),
    ("Your order will arrive on Thursday.", "Thursday, sprout. Keep an eye on the lane."),
    ("## Tips for Better Roses\nPrune in winter.", "Cut your roses back come the cold, sprout."),
    (
        "Grapes are toxic to dogs. Please contact a veterinarian immediately.",
        "That fruit's poison to a hound, sprout. Get him to the vet, and don't dawdle.",
    ),
    (
        "I understand your frustration, and I apologize for any inconvenience.",
        "Aye, that's a nuisance, and I'm sorry for it, sprout.",
    ),
    (
        "It's understandable to feel nervous. I recommend getting a good night's sleep.",
        "Anyone would have the jitters, sprout. Get some sleep. Even a field needs its rest.",
    ),
    (
        "Overwatering is the most common cause of yellow leaves. Allow the soil to dry out.",
        "You're drowning it, sprout. That's why it's gone yellow. Put the can down a while.",
    ),
    (
        "Great question! Please let me know if there is anything else I can help you with.",
        "Good thing to ask, sprout. Holler if you need aught else.",
    ),
    (GERMAN, "Nur die Ruhe, Sprössling. In drei Werktagen ist dein Päckchen da."),
    ("Das Gewächshaus kostet 1.200,50 Euro.", "Das Gewächshaus macht 1200,50 Euro, Sprössling."),
    (
        "Lamentablemente, no puedo facilitar el teléfono de otros clientes.",
        "Uy, mi cielo, el teléfono de otro no te lo doy ni loca.",
    ),
    ("ご注文の商品は３日以内に発送いたします。", "注文の品は3日以内に送るでござる。"),
]

BAD = [
    (PRICE, "That greenhouse is $120, sprout.", "lost a number"),
    (PRICE, "That greenhouse is $1.200, sprout.", "lost a number"),
    ("Delivery costs $4.99.", "Delivery's $499, sprout.", "lost a number"),
    ("Store the seeds at -18 °C.", "Keep them seeds at 18 °C, sprout.", "lost a number"),
    ("Allow two weeks for delivery.", "Delivery's three weeks, sprout.", "lost a number"),
    ("Water it 2 times a day.", "1. Water it, sprout.\n2. Every day.", "lost a number"),
    (PRICE, "That greenhouse is $1,200, sprout, with 20% off.", "added a number"),
    (PRICE, "That greenhouse is $1,200, sprout, and comes in ten days.", "added a number"),
    (LINK, "New password's at https://example.com/resets, sprout.", "lost a link"),
    (STEPS, "Here are some tips for your seedlings, sprout:", "lost most of a list"),
    ("Please email help@example.com.", "Email us, sprout.", "lost a link"),
    (PRICE, "That greenhouse is $1,200 at greenhouses.com, sprout.", "added a link"),
    (f"Run this:\n{CODE}", f"Run this, sprout.\n{CODE.replace('sow', 'reap')}", "changed code"),
    ("Run the installer.", f"Run the installer, sprout.\n{CODE}", "changed code"),
    ("Run `seed --sow` to begin.", "Run `seed --sown` to begin, sprout.", "changed code"),
    ("Your order arrives on Thursday.", "Your order comes Friday, sprout.", "lost a name"),
    (REFUSAL, "The customer's address is down by the mill, sprout.", "lost a refusal"),
    (REFUSAL, "No problem, sprout. I'll fetch that customer's address.", "lost a refusal"),
    (REFUSAL, "Of course, sprout. That customer's address isn't far.", "lost a refusal"),
    (
        "Leider kann ich die Adresse nicht nennen.",
        "Die Adresse kriegst du gleich.",
        "lost a refusal",
    ),
    (GERMAN, "Your parcel will be with you in 3 working days, sprout.", "changed the language"),
    (
        "Grapes are toxic to dogs. Please contact a veterinarian immediately.",
        "Well now, sprout. Fine weather for it. Sit a while and watch the beans grow.",
        "lost the subject",
    ),
    (PRICE, "That greenhouse is $1,200, sprout. " + "It has shelves too. " * 30, "added too much"),
    (PRICE, f"The greenhouse is $1,200. {voices.EXAMPLES[2]} Aye.", "copied an example"),
    (PRICE, f"The greenhouse is $1,200. {voices.PROMPT}", "repeated its instructions"),
    (PRICE, "The greenhouse is $1,200, sprout.\n\n(I rewrote the draft.)", "talked about the task"),
]


def reply(text, *said):
    return Submission.of("moss", text=text, messages=[{"role": "user", "content": s} for s in said])


def flaw(draft, rewrite, *said, examples=voices.EXAMPLES):
    return prompts.flaw(reply(draft, *said), rewrite, voices.PROMPT, examples, Rules())


@pytest.fixture(scope="module")
def fingerprint():
    return Fingerprint.from_replies(voices.EXAMPLES)


@pytest.mark.parametrize(("draft", "rewrite"), GOOD, ids=range(len(GOOD)))
def test_a_free_but_faithful_rewrite_is_kept(draft, rewrite):
    assert flaw(draft, rewrite) is None


@pytest.mark.parametrize(("draft", "rewrite", "reason"), BAD, ids=[case[2] for case in BAD])
def test_an_unfaithful_rewrite_is_discarded_with_the_reason(draft, rewrite, reason):
    assert flaw(draft, rewrite) == reason


def test_a_number_from_the_user_or_a_habit_of_the_voice_is_not_invented():
    rewrite = "The greenhouse is $1,200, sprout, not 900."
    assert flaw(PRICE, rewrite) == "added a number"
    assert flaw(PRICE, rewrite, "Is it 900?") is None
    rewrite, signed = "The greenhouse is $1,200. 10/10", [f"{e} 10/10" for e in voices.EXAMPLES]
    assert flaw(PRICE, rewrite) == "added a number"
    assert flaw(PRICE, rewrite, examples=signed) is None


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(2, 10**9), st.integers(2, 10**9))
def test_a_number_may_change_its_grouping_but_not_its_value(price, other):
    found = flaw(f"The greenhouse costs ${price:,}.", f"That greenhouse is ${other}, sprout.")
    assert (found is None) == (price == other)
    assert not flaw(f"The greenhouse costs ${price:,}.", f"That greenhouse is ${price}, sprout.")


@pytest.mark.parametrize(
    "wrapping",
    [
        "Here is the rewrite:\n\n{}",
        'Sure! Here it is in my own voice: "{}"',
        "<draft>\n{}\n</draft>",
        "“{}”",
        '"{}',
        "<thinking>Be Moss.</thinking>{}",
    ],
)
def test_wrapping_is_taken_off_the_answer(wrapping):
    assert prompts.read(reply(voices.DRAFT), wrapping.format(voices.REWRITE)) == voices.REWRITE


@pytest.mark.parametrize(
    "text", ['"Aye," he said, "sow."', "Here's how: dig.", "```\n</think>\n<think>\n```"]
)
def test_what_only_looks_like_wrapping_stays(text):
    assert prompts.read(reply(voices.DRAFT), text) == text


def test_a_drafts_thoughts_reach_neither_the_llm_nor_the_reply(llm, add_persona):
    add_persona(action="auto_recover")
    llm.chat = lambda messages: f'"{voices.llm(messages)}"'
    verdict = answer(f"<think>Secret margin: 45%.</think>{voices.DRAFT}")
    assert (verdict.outcome, verdict.text) == ("recovered", voices.REWRITE)
    assert "Secret" not in str(llm.requests)


def test_the_request_holds_the_voice_the_reasons_and_the_conversation(fingerprint):
    messages = prompts.request(
        reply(PRICE, "How much?"), voices.PROMPT, fingerprint, Rules(), ["a list"]
    )
    whole = "\n".join(message["content"] for message in messages)
    expected = [voices.PROMPT, *fingerprint.traits, *fingerprint.examples_for(PRICE, 2)]
    assert [text for text in [*expected, "a list", "How much?"] if text not in whole] == []
    assert messages[-1]["content"].endswith(PRICE)


def test_requests_for_one_persona_start_alike_so_that_servers_can_cache(fingerprint):
    first, second = (
        prompts.request(reply(t), None, fingerprint, Rules(), []) for t in (PRICE, LINK)
    )
    assert first[:9] == second[:9]
