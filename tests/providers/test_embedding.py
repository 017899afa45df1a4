import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.vendors import KEY, OPENAI, VOYAGE, Response, tokens_in, vector_for
from voicedrift import voice
from voicedrift.errors import ProviderRejected, ProviderUnavailable
from voicedrift.providers import embed, embedder, estimate
from voicedrift.providers.requests import ATTEMPTS
from voicedrift.text import storable

TEXTS = [f"Reply number {n}." for n in range(16)]


def assert_embedded(entries, texts):
    for entry, text in zip(entries, texts, strict=True):
        assert entry.dtype == np.float32
        assert np.array_equal(entry, vector_for(text))


def assert_only_this_one_failed(entries, position):
    assert isinstance(entries.pop(position), ProviderRejected)
    assert_embedded(entries, TEXTS[:position] + TEXTS[position + 1 :])


def test_texts_go_in_one_request_as_the_vendor_expects(vendor, server, rate_limit):
    assert_embedded(embed(TEXTS, rate_limit, dimension=1024), TEXTS)

    (request,) = server.requests
    path, own = {
        "voyage": (VOYAGE, {"model": "voyage-3-large", "truncation": True}),
        "openai": (OPENAI, {"model": "text-embedding-3-large"}),
    }[vendor]
    assert (request.path, request.key) == (path, KEY)
    assert request.body == {"input": TEXTS, "encoding_format": "base64", **own}
    assert embedder().remote


def test_identical_texts_are_sent_once(vendor, server, rate_limit):
    texts = ["Aye.", "Nay.", "Aye."]
    assert_embedded(embed(texts, rate_limit), texts)
    assert server.requests[0].texts == ["Aye.", "Nay."]


def test_empty_texts_are_never_sent(vendor, server, rate_limit):
    assert embed([], rate_limit) == []
    assert [type(entry) for entry in embed(["", " \n"], rate_limit)] == [ProviderRejected] * 2
    assert server.requests == rate_limit == []


def test_numbers_are_read_from_a_server_that_ignores_base64(vendor, server, rate_limit):
    server.base64 = False
    assert_embedded(embed(TEXTS, rate_limit), TEXTS)


def test_many_texts_fill_each_request(vendor, server, rate_limit):
    texts = [f"Reply {n}" for n in range(2_500)]
    assert_embedded(embed(texts, rate_limit), texts)

    sizes = {"voyage": [1_000, 1_000, 500], "openai": [2_048, 452]}[vendor]
    assert [len(request.texts) for request in server.requests] == sizes
    assert estimate(iter(texts)) == (len(sizes), sum(rate_limit))


def test_long_texts_are_split_by_tokens_without_a_refusal(vendor, server, rate_limit):
    texts = [f"{n} " + "word " * 3_000 for n in range(100)]
    assert_embedded(embed(texts, rate_limit), texts)

    assert [text for request in server.requests for text in request.texts] == texts
    for request, rate_limited in zip(server.requests, rate_limit, strict=True):
        assert rate_limited >= sum(map(tokens_in, request.texts))


def test_a_request_fits_the_configured_token_rate(vendor, configure, rate_limit):
    configure(VOICEDRIFT_EMBEDDING_TPM=20)
    assert_embedded(embed(TEXTS, rate_limit), TEXTS)
    assert max(rate_limit) <= 20


def test_a_batch_with_more_tokens_than_estimated_is_halved(server, configure, rate_limit):
    configure(VOICEDRIFT_EMBEDDER="voyage")
    texts = [f"{n} " + "ж" * 10_000 for n in range(16)]
    assert estimate(texts)[0] == 1
    assert_embedded(embed(texts, rate_limit), texts)


@pytest.mark.parametrize("letter", ["a", "ж", "語", "😀"])
def test_an_overlong_text_is_truncated(vendor, server, rate_limit, letter):
    short, long = embed(["Aye.", letter * 100_000], rate_limit)

    kept = server.requests[-1].texts[-1]
    assert set(kept) == {letter}
    assert len(kept) > 4_000
    assert_embedded([short, long], ["Aye.", kept])


def test_reordered_vectors_reach_their_own_texts(vendor, server, rate_limit):
    server.fail("reordered")
    assert_embedded(embed(TEXTS, rate_limit), TEXTS)
    assert len(server.requests) == 1


@pytest.mark.parametrize("fault", ["too_few", "same_index", "nan", "zero"])
def test_broken_vectors_are_asked_for_again(vendor, server, rate_limit, fault):
    server.fail(fault, times=1)
    assert_embedded(embed(TEXTS, rate_limit), TEXTS)
    assert len(server.requests) == 2


@pytest.mark.parametrize("fault", ["too_few", "same_index", "nan", "zero"])
@pytest.mark.parametrize("count", [1, 16])
def test_a_server_that_breaks_every_vector_is_unavailable(vendor, server, rate_limit, fault, count):
    server.fail(fault)
    with pytest.raises(ProviderUnavailable, match="not valid"):
        embed(TEXTS[:count], rate_limit)
    assert len(server.requests) <= ATTEMPTS


def test_vectors_of_uneven_length_are_asked_for_again(vendor, server, rate_limit):
    server.fail("wrong_dimension", times=1, text=TEXTS[3])
    assert_embedded(embed(TEXTS, rate_limit), TEXTS)


def test_another_dimension_than_the_fingerprints_is_permanent(vendor, server, rate_limit):
    server.fail("wrong_dimension")
    with pytest.raises(ProviderRejected, match="1023 dimensions, not 1024"):
        embed(TEXTS, rate_limit, dimension=1024)
    assert len(server.requests) == 1


def test_the_dimension_cannot_change_between_requests(vendor, server, configure, rate_limit):
    configure(VOICEDRIFT_EMBEDDING_TPM=1)
    server.fail("wrong_dimension", text=TEXTS[-1])
    with pytest.raises(ProviderRejected, match="dimensions"):
        embed(TEXTS, rate_limit)


@pytest.mark.parametrize(("fault", "requests"), [("bad_request", 11), ("nan", 3), ("zero", 3)])
def test_one_bad_text_does_not_fail_its_batch(vendor, server, rate_limit, fault, requests):
    server.fail(fault, text=TEXTS[5])
    assert_only_this_one_failed(embed(TEXTS, rate_limit), 5)
    assert len(server.requests) == len(rate_limit) == requests


def test_null_in_a_vector_of_numbers_fails_only_that_text(vendor, server, rate_limit):
    server.base64 = False
    server.fail("nan", text=TEXTS[5])
    assert_only_this_one_failed(embed(TEXTS, rate_limit), 5)


@pytest.mark.parametrize("fault", ["unknown_model", "bad_request"])
@pytest.mark.parametrize("count", [1, 16])
def test_a_refusal_of_every_text_ends_the_call_at_once(vendor, server, rate_limit, fault, count):
    server.fail(fault)
    with pytest.raises(ProviderRejected, match="VOICEDRIFT_EMBEDDING_MODEL"):
        embed(TEXTS[:count], rate_limit)
    assert len(server.requests) <= 2


def test_a_server_that_starts_refusing_everything_gets_no_text_blamed(vendor, server, rate_limit):
    server.fail("bad_request", times=1)
    server.fail("reordered", times=1)
    server.fail("bad_request")
    with pytest.raises(ProviderRejected, match="VOICEDRIFT_EMBEDDING_MODEL"):
        embed(TEXTS, rate_limit)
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
def test_a_body_of_the_wrong_shape_is_temporary(vendor, server, rate_limit, body):
    server.answer = lambda request: Response(body)
    with pytest.raises(ProviderUnavailable, match="not valid"):
        embed(["Aye."], rate_limit)


@settings(
    derandomize=True,
    max_examples=30,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(texts=st.lists(st.text(st.characters(), max_size=5) | st.just("<bad>"), max_size=12))
def test_every_text_gets_its_own_vector_or_its_own_error(vendor, server, rate_limit, texts):
    server.fail("bad_request", text="<bad>")
    for text, entry in zip(texts, embed(texts, rate_limit), strict=True):
        if not text.strip() or text == "<bad>":
            assert isinstance(entry, ProviderRejected)
        else:
            assert np.array_equal(entry, vector_for(storable(text)))


def test_the_local_embedder_sends_nothing(server, rate_limit):
    first, empty, second = embed(["Ahoy there.", "", "Good \ud800 day."], rate_limit)

    assert np.array_equal([first, second], voice.embed_locally(["Ahoy there.", "Good \ufffd day."]))
    assert isinstance(empty, ProviderRejected)
    assert (embedder().name, embedder().remote) == (voice.LOCAL_EMBEDDER, False)
    assert estimate(TEXTS) == (0, 0)
    assert server.requests == rate_limit == []


def test_the_local_embedder_checks_the_dimension(configure, rate_limit):
    with pytest.raises(ProviderRejected, match="not 256"):
        embed(TEXTS, rate_limit, dimension=256)


def test_an_index_of_zero_may_be_left_out(vendor, server, rate_limit):
    answer = server.answer

    def gemini(request):
        response = answer(request)
        del response.body["data"][0]["index"]
        return response

    server.answer = gemini
    assert_embedded(embed(TEXTS, rate_limit), TEXTS)
