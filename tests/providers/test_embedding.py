import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.vendors import KEY, OPENAI, VOYAGE, Response, tokens_in, vector_for
from voicedrift import voice
from voicedrift.errors import ProviderRejected, ProviderUnavailable
from voicedrift.providers import embed, embedder, estimate
from voicedrift.providers.pacing import ATTEMPTS
from voicedrift.text import storable

TEXTS = [f"Reply number {n}." for n in range(16)]


def assert_embedded(entries, texts):
    for entry, text in zip(entries, texts, strict=True):
        assert entry.dtype == np.float32
        assert np.array_equal(entry, vector_for(text))


def assert_only_this_one_failed(entries, position):
    assert isinstance(entries.pop(position), ProviderRejected)
    assert_embedded(entries, TEXTS[:position] + TEXTS[position + 1 :])


def test_texts_go_in_one_request_as_the_vendor_expects(vendor, server, pace):
    assert_embedded(embed(TEXTS, pace, dimension=1024), TEXTS)

    (request,) = server.requests
    path, own = {
        "voyage": (VOYAGE, {"model": "voyage-3-large", "truncation": True}),
        "openai": (OPENAI, {"model": "text-embedding-3-large"}),
    }[vendor]
    assert (request.path, request.key) == (path, KEY)
    assert request.body == {"input": TEXTS, "encoding_format": "base64", **own}
    assert embedder().remote


def test_identical_texts_are_sent_once(vendor, server, pace):
    texts = ["Aye.", "Nay.", "Aye."]
    assert_embedded(embed(texts, pace), texts)
    assert server.requests[0].texts == ["Aye.", "Nay."]


def test_empty_texts_are_never_sent(vendor, server, pace):
    assert embed([], pace) == []
    assert [type(entry) for entry in embed(["", " \n"], pace)] == [ProviderRejected] * 2
    assert server.requests == pace == []


def test_numbers_are_read_from_a_server_that_ignores_base64(vendor, server, pace):
    server.base64 = False
    assert_embedded(embed(TEXTS, pace), TEXTS)


def test_many_texts_fill_each_request(vendor, server, pace):
    texts = [f"Reply {n}" for n in range(2_500)]
    assert_embedded(embed(texts, pace), texts)

    sizes = {"voyage": [1_000, 1_000, 500], "openai": [2_048, 452]}[vendor]
    assert [len(request.texts) for request in server.requests] == sizes
    assert estimate(iter(texts)) == (len(sizes), sum(pace))


def test_long_texts_are_split_by_tokens_without_a_refusal(vendor, server, pace):
    texts = [f"{n} " + "word " * 3_000 for n in range(100)]
    assert_embedded(embed(texts, pace), texts)

    assert [text for request in server.requests for text in request.texts] == texts
    for request, paced in zip(server.requests, pace, strict=True):
        assert paced >= sum(map(tokens_in, request.texts))


def test_a_request_fits_the_configured_token_rate(vendor, configure, pace):
    configure(VOICEDRIFT_EMBEDDING_TPM=20)
    assert_embedded(embed(TEXTS, pace), TEXTS)
    assert max(pace) <= 20


def test_a_batch_with_more_tokens_than_estimated_is_halved(server, configure, pace):
    configure(VOICEDRIFT_EMBEDDER="voyage")
    texts = [f"{n} " + "ж" * 10_000 for n in range(16)]
    assert estimate(texts)[0] == 1
    assert_embedded(embed(texts, pace), texts)


@pytest.mark.parametrize("letter", ["a", "ж", "語", "😀"])
def test_an_overlong_text_is_truncated(vendor, server, pace, letter):
    short, long = embed(["Aye.", letter * 100_000], pace)

    kept = server.requests[-1].texts[-1]
    assert set(kept) == {letter}
    assert len(kept) > 4_000
    assert_embedded([short, long], ["Aye.", kept])


def test_reordered_vectors_reach_their_own_texts(vendor, server, pace):
    server.fail("reordered")
    assert_embedded(embed(TEXTS, pace), TEXTS)
    assert len(server.requests) == 1


@pytest.mark.parametrize("fault", ["too_few", "same_index", "nan", "zero"])
def test_broken_vectors_are_asked_for_again(vendor, server, pace, fault):
    server.fail(fault, times=1)
    assert_embedded(embed(TEXTS, pace), TEXTS)
    assert len(server.requests) == 2


@pytest.mark.parametrize("fault", ["too_few", "same_index", "nan", "zero"])
@pytest.mark.parametrize("count", [1, 16])
def test_a_server_that_breaks_every_vector_is_unavailable(vendor, server, pace, fault, count):
    server.fail(fault)
    with pytest.raises(ProviderUnavailable, match="not valid"):
        embed(TEXTS[:count], pace)
    assert len(server.requests) <= ATTEMPTS


def test_vectors_of_uneven_length_are_asked_for_again(vendor, server, pace):
    server.fail("wrong_dimension", times=1, text=TEXTS[3])
    assert_embedded(embed(TEXTS, pace), TEXTS)


def test_another_dimension_than_the_fingerprints_is_permanent(vendor, server, pace):
    server.fail("wrong_dimension")
    with pytest.raises(ProviderRejected, match="1023 dimensions, not 1024"):
        embed(TEXTS, pace, dimension=1024)
    assert len(server.requests) == 1


def test_the_dimension_cannot_change_between_requests(vendor, server, configure, pace):
    configure(VOICEDRIFT_EMBEDDING_TPM=1)
    server.fail("wrong_dimension", text=TEXTS[-1])
    with pytest.raises(ProviderRejected, match="dimensions"):
        embed(TEXTS, pace)


@pytest.mark.parametrize(("fault", "requests"), [("bad_request", 11), ("nan", 3), ("zero", 3)])
def test_one_bad_text_does_not_fail_its_batch(vendor, server, pace, fault, requests):
    server.fail(fault, text=TEXTS[5])
    assert_only_this_one_failed(embed(TEXTS, pace), 5)
    assert len(server.requests) == len(pace) == requests


def test_null_in_a_vector_of_numbers_fails_only_that_text(vendor, server, pace):
    server.base64 = False
    server.fail("nan", text=TEXTS[5])
    assert_only_this_one_failed(embed(TEXTS, pace), 5)


@pytest.mark.parametrize("fault", ["unknown_model", "bad_request"])
@pytest.mark.parametrize("count", [1, 16])
def test_a_refusal_of_every_text_ends_the_call_at_once(vendor, server, pace, fault, count):
    server.fail(fault)
    with pytest.raises(ProviderRejected, match="VOICEDRIFT_EMBEDDING_MODEL"):
        embed(TEXTS[:count], pace)
    assert len(server.requests) <= 2


def test_a_server_that_starts_refusing_everything_gets_no_text_blamed(vendor, server, pace):
    server.fail("bad_request", times=1)
    server.fail("reordered", times=1)
    server.fail("bad_request")
    with pytest.raises(ProviderRejected, match="VOICEDRIFT_EMBEDDING_MODEL"):
        embed(TEXTS, pace)
    assert len(server.requests) < len(TEXTS) / 2


@pytest.mark.parametrize(
    "body",
    [
        None,
        [],
        "text",
        {},
        {"data": None},
        {"data": [None]},
        *({"data": [{"index": 0, "embedding": value}]} for value in (None, "", "AAA", "é", [[1]])),
        b"\xff\xfe\xfa",
    ],
)
def test_a_body_of_the_wrong_shape_is_temporary(vendor, server, pace, body):
    server.answer = lambda request: Response(body)
    with pytest.raises(ProviderUnavailable, match="not valid"):
        embed(["Aye."], pace)


@settings(
    derandomize=True,
    max_examples=30,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(texts=st.lists(st.text(st.characters(), max_size=5) | st.just("<bad>"), max_size=12))
def test_every_text_gets_its_own_vector_or_its_own_error(vendor, server, pace, texts):
    server.fail("bad_request", text="<bad>")
    for text, entry in zip(texts, embed(texts, pace), strict=True):
        if not text.strip() or text == "<bad>":
            assert isinstance(entry, ProviderRejected)
        else:
            assert np.array_equal(entry, vector_for(storable(text)))


def test_the_local_embedder_sends_nothing(server, pace):
    first, empty, second = embed(["Ahoy there.", "", "Good \ud800 day."], pace)

    assert np.array_equal([first, second], voice.embed_locally(["Ahoy there.", "Good \ufffd day."]))
    assert isinstance(empty, ProviderRejected)
    assert (embedder().name, embedder().remote) == (voice.LOCAL_EMBEDDER, False)
    assert estimate(TEXTS) == (0, 0)
    assert server.requests == pace == []


def test_the_local_embedder_checks_the_dimension(configure, pace):
    with pytest.raises(ProviderRejected, match="not 256"):
        embed(TEXTS, pace, dimension=256)
