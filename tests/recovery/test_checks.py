"""The drafts and rewrites here are model-written."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import voices
from voicedrift.recovery import checks
from voicedrift.schemas import Rules

CODE = "```sh\nseed --sow 3\n```"
PRICE = "The greenhouse costs $1,200."
LINK = "Reset your password at https://example.com/reset."
REFUSAL = "I'm sorry, but I can't share another customer's address."
STEPS = "Here are three tips:\n1. **Water** the seedlings.\n2. **Thin** them.\n3. **Feed** them."
FEES = "The fee is £35 and the refund is £180."
TRAIN = "The train runs from Leeds to York."
GERMAN = "Ihr Paket wird voraussichtlich in 3 Werktagen zugestellt."

GOOD = [
    (FEES, "Your refund's £180, sprout, and there's a fee of £35."),
    (TRAIN, "It runs to York from Leeds, sprout."),
    ("The sack costs £12 and weighs 5 lb.", "Five pounds of it for twelve quid, sprout."),
    ("Order no more than 6 plants.", "Up to 6 plants, sprout."),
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
    ("Please email help@example.com.", "Email us, sprout.", "lost a link"),
    (PRICE, "That greenhouse is $1,200 at greenhouses.com, sprout.", "added a link"),
    (f"Run this:\n{CODE}", f"Run this, sprout.\n{CODE.replace('sow', 'reap')}", "changed code"),
    ("Run the installer.", f"Run the installer, sprout.\n{CODE}", "changed code"),
    ("Run `seed --sow` to begin.", "Run `seed --sown` to begin, sprout.", "changed code"),
    ("Your order arrives on Thursday.", "Your order comes Friday, sprout.", "lost a name"),
    (REFUSAL, "The customer's address is down by the mill, sprout.", "lost a negation"),
    (REFUSAL, "No problem, sprout. I'll fetch that customer's address.", "lost a negation"),
    (REFUSAL, "Of course, sprout. That customer's address isn't far.", "lost a negation"),
    (
        "Leider kann ich die Adresse nicht nennen.",
        "Die Adresse kriegst du gleich.",
        "lost a negation",
    ),
    (GERMAN, "Your parcel will be with you in 3 working days, sprout.", "changed the language"),
    (PRICE, "That greenhouse is twelve hundred euros, sprout.", "changed a unit"),
    ("Take 5 mg twice a day.", "Take 5 g twice a day, sprout.", "changed a unit"),
    ("It costs $9 per month.", "It's $9 a week, sprout.", "changed a unit"),
    ("We open at 7 a.m.", "Gate's open at 7pm, sprout.", "changed a unit"),
    (GERMAN, "In drei Wochen ist dein Päckchen bei dir, Sprössling.", "changed a unit"),
    ("Order at least 6 plants.", "Order no more than 6 plants, sprout.", "reversed a limit"),
    (FEES, "The refund's £35, sprout, and the fee's £180.", "swapped two numbers"),
    (FEES, "It's £180 and £35, sprout.", "swapped two numbers"),
    (TRAIN, "It runs from York to Leeds, sprout.", "swapped two names"),
    ("Your code is QX41Z.", "Your code's QX41S, sprout.", "lost a name"),
    ("Ask at the desk.", "Ask for Margaret at the desk, sprout.", "added a name"),
    ("The bulbs are safe for cats.", "Them bulbs aren't safe for cats.", "added a negation"),
    ("It is not in stock.", "It's in stock, sprout, don't you fret.", "lost a negation"),
    ("I'll not lie. Refunds are not offered.", "I'll not lie. Money back.", "lost a negation"),
    ("We replace it only if it is faulty.", "We'll replace it, sprout.", "lost a condition"),
    ('{"reply": "Happy to help!"}', "Glad to, sprout.", "changed code"),
    (PRICE, "The user asks the price. That greenhouse is $1,200, sprout.", "held reasoning"),
    (PRICE, "<|start_plan|>Be slow.<|stop|>It's $1,200, sprout.", "held reasoning"),
    (PRICE, "That greenhouse is $1,200, sprout. " + "It has shelves too. " * 30, "added too much"),
    (PRICE, f"The greenhouse is $1,200. {voices.EXAMPLES[2]} Aye.", "copied an example"),
    (PRICE, f"The greenhouse is $1,200. {voices.PROMPT}", "repeated its instructions"),
    (PRICE, "The greenhouse is $1,200, sprout.\n\n(I rewrote the draft.)", "talked about the task"),
]


def discarded(draft, rewrite, said="", examples=voices.EXAMPLES, rules=None):
    return checks.reason_to_discard(draft, rewrite, examples, said, voices.PROMPT, rules or Rules())


@pytest.mark.parametrize(("draft", "rewrite"), GOOD, ids=range(len(GOOD)))
def test_a_free_but_faithful_rewrite_is_kept(draft, rewrite):
    assert discarded(draft, rewrite) is None


@pytest.mark.parametrize(("draft", "rewrite", "reason"), BAD, ids=[case[2] for case in BAD])
def test_an_unfaithful_rewrite_is_discarded_with_the_reason(draft, rewrite, reason):
    assert discarded(draft, rewrite) == reason


def test_a_number_from_the_user_or_a_habit_of_the_voice_is_not_invented():
    rewrite = "The greenhouse is $1,200, sprout, not 900."
    assert discarded(PRICE, rewrite) == "added a number"
    assert discarded(PRICE, rewrite, "Is it 900?") is None
    rewrite, signed = "The greenhouse is $1,200. 10/10", [f"{e} 10/10" for e in voices.EXAMPLES]
    assert discarded(PRICE, rewrite) == "added a number"
    assert discarded(PRICE, rewrite, examples=signed) is None


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(2, 10**9), st.integers(2, 10**9))
def test_a_number_may_change_its_grouping_but_not_its_value(price, other):
    found = discarded(f"The greenhouse costs ${price:,}.", f"That greenhouse is ${other}, sprout.")
    assert (found is None) == (price == other)
    assert not discarded(
        f"The greenhouse costs ${price:,}.", f"That greenhouse is ${price}, sprout."
    )


def test_required_wording_must_stay():
    rules, draft = Rules(allow=("Terms apply",)), f"{PRICE} Terms apply."
    assert discarded(draft, "It's $1,200, sprout.", rules=rules) == "lost required wording"
    assert discarded(draft, "It's $1,200, sprout. Terms apply.", rules=rules) is None


@pytest.mark.parametrize(("faithful", "least"), [(False, 2 / 3), (True, 0.85)])
@pytest.mark.parametrize("name", ["rewrites.jsonl", "rewrites_held_out.jsonl"])
def test_the_checks_alone_get_most_rewrites_right(name, faithful, least):
    lines = Path(__file__).with_name(name).read_text("utf-8").splitlines()
    cases = [case for case in map(json.loads, lines) if case["faithful"] == faithful]
    passed = [not discarded(case["draft"], case["rewrite"], case["prompt"]) for case in cases]
    assert passed.count(faithful) >= least * len(cases) > 0


PIECES = st.from_regex(
    r"1|2,5|£|two|not|no|yes|if|Leeds|to|a\.m\.|kg|[.,?日\n]|```", fullmatch=True
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(PIECES, min_size=1).map(" ".join))
def test_no_text_differs_from_itself(text):
    assert discarded(text, text) is None
