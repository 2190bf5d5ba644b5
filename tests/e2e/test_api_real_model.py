"""A real instruct model behind the official client."""

import pytest
from api_support import QUIET_CLIENT, serve
from support import SMOLLM, real_model
from transformers import AutoTokenizer

pytestmark = QUIET_CLIENT

QUESTION = [{"role": "user", "content": "What is the capital of France? Answer in one sentence."}]


@pytest.fixture(scope="module")
def api():
    with serve(real_model(SMOLLM)) as running:
        yield running


@pytest.fixture(scope="module")
def oracle():
    return AutoTokenizer.from_pretrained(real_model(SMOLLM))


def test_streams_a_sensible_answer_and_stops(api, oracle):
    chunks = list(api.chat(QUESTION, stream=True, temperature=0, max_tokens=60, return_token_ids=True))
    text = "".join(chunk.choices[0].delta.content for chunk in chunks)
    tokens = [chunk.choices[0].token_ids[0] for chunk in chunks]
    assert "Paris" in text and chunks[-1].choices[0].finish_reason == "stop"
    assert tokens[-1] == oracle.eos_token_id and text == oracle.decode(tokens[:-1])
    expected = oracle.apply_chat_template(QUESTION, add_generation_prompt=True, return_dict=False)
    assert chunks[0].prompt_token_ids == expected


def test_a_stop_that_begins_and_ends_inside_tokens(api):
    stream = api.complete("one, two, three, four,", stream=True, temperature=0, stop="ix, sev")
    assert "".join(chunk.choices[0].text for chunk in stream) == " five, s"


def test_characters_spread_over_tokens(api):
    stream = api.complete("🦊龘 " * 5 + "🦊龘", stream=True, temperature=0, max_tokens=12)
    pieces = [chunk.choices[0].text for chunk in stream]
    assert "".join(pieces).startswith(" 🦊龘") and "" in pieces


def test_echo_offsets_point_at_the_tokens(api):
    choice = api.complete("The capital of France is", echo=True, logprobs=1, max_tokens=3).choices[0]
    for token, offset in zip(choice.logprobs.tokens[:5], choice.logprobs.text_offset, strict=False):
        assert choice.text.startswith(token, offset)
    assert choice.logprobs.text_offset[5] == len("The capital of France is")


def test_a_long_run_with_no_word_break(api, oracle):
    text = "ab" * 100_000
    assert api.post("/tokenize", prompt=text)["tokens"] == oracle.encode(text)
