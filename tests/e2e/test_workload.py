"""Workloads, measured again with the `tokenizers` library."""

import csv
import datetime
import functools
import itertools
import json
import shutil

import pytest
from scripted_server import ScriptedServer
from support import GPT2, SMOLLM, real_model, shared
from tokenizer_support import FAMILIES
from tokenizers import Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre
from workload_support import build, refusal, shared_length


class Oracle:
    def __init__(self, folder):
        self.folder = folder
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def ids(self, text, special=True):
        return self.tokenizer.encode(text, add_special_tokens=special).ids

    def build(self, name, **flags):
        """The workload, and its first turns' tokens, whose counts it must state truly."""
        workload = build(name, tokenizer=self.folder, **flags)
        prompts = [encoding.ids for encoding in self.tokenizer.encode_batch(workload.column("prompt"))]
        assert workload.column("prompt_tokens") == [len(ids) for ids in prompts]
        return workload, prompts


@functools.cache
def real(repo):
    return Oracle(real_model(repo, weights=False))


@pytest.fixture(scope="module")
def with_bos(tmp_path_factory):
    """Llama 2's kind of tokenizer: it adds BOS and a leading space. Its template adds BOS too."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    tokenizer.pre_tokenizer = pre.Sequence([pre.Split("\n", "isolated"), pre.Metaspace()])
    reserved = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = trainers.BpeTrainer(vocab_size=3000, special_tokens=reserved, show_progress=False)
    tokenizer.train([str(shared("text/lcet10.txt"))], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    merges = [tuple(merge) for merge in model["merges"]]
    tokenizer = Tokenizer(models.BPE(model["vocab"], merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(reserved[:3])
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    folder = tmp_path_factory.mktemp("with_bos")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"bos_token": "<s>", "eos_token": "</s>"}')
    shutil.copy(shared("templates/google-gemma-2-2b-it.jinja"), folder / "chat_template.jinja")
    return Oracle(folder)


@pytest.fixture(params=[SMOLLM, "with_bos"])
def oracle(request):
    return request.getfixturevalue("with_bos") if request.param == "with_bos" else real(request.param)


def shared_lengths(prompts):
    return {shared_length(*pair) for pair in itertools.pairwise(sorted(prompts))}


def test_random_prompts_are_exact_and_differ_from_the_first_word(oracle):
    workload, prompts = oracle.build("random", num_prompts=300, random_input_len=200, random_output_len=7)
    assert [len(ids) for ids in prompts] == [200] * 300
    assert shared_lengths(prompts) == {len(oracle.ids(""))}
    assert (workload.fixed, workload.warnings, set(workload.column("output_tokens"))) == (True, [], {7})


def test_random_prefix_and_range(with_bos):
    flags = {"random_input_len": 21, "random_output_len": 10, "random_range_ratio": 0.5}
    workload, prompts = with_bos.build("random", num_prompts=400, random_prefix_len=33, **flags)
    assert shared_lengths(prompts) == {33}
    assert {len(ids) - 33 - 1 for ids in prompts} == set(range(10, 31))
    assert set(workload.column("output_tokens")) == set(range(5, 16))


def test_more_prompts_than_words_still_differ():
    prompts = build("random", num_prompts=5000, random_input_len=3).column("prompt")
    assert shared_lengths([prompt.split() for prompt in prompts]) == {0, 1}


def test_prompts_made_without_a_tokenizer_fit_real_ones():
    workload = build("random", num_prompts=20, random_input_len=500)
    assert "estimated" in workload.warnings[0]
    for repo in (SMOLLM, GPT2):
        assert all(500 <= len(real(repo).ids(prompt)) <= 502 for prompt in workload.column("prompt"))


@pytest.mark.parametrize("family", ["llama3", "mistral", "gemma"])
def test_counts_stay_true_where_words_merge(family, tmp_path):
    FAMILIES[family]().save(str(tmp_path / "tokenizer.json"))
    workload, prompts = Oracle(tmp_path).build("random", num_prompts=50, random_input_len=100)
    missed = sum(len(ids) != 100 for ids in prompts)
    assert [warning.split()[0] for warning in workload.warnings] == ([str(missed)] if missed else [])


@pytest.mark.parametrize("name", ["random", "sonnet", "prefix_repetition", "multi_turn"])
def test_the_seed_decides_the_prompts(name):
    first, again, other = (build(name, num_prompts=20, seed=seed) for seed in (1, 1, 2))
    assert first == again
    assert not set(first.column("prompt")) & set(other.column("prompt"))


def test_a_seed_means_the_same_on_every_machine():
    workload = build("random", num_prompts=2, random_input_len=5, seed=7)
    assert workload.column("prompt") == ["star reach learn here pay", "moon create month eye bad"]


def test_prefix_repetition(oracle):
    shape = {"prefix_len": 50, "suffix_len": 9, "num_prefixes": 4}
    flags = {f"prefix_repetition_{name}": value for name, value in shape.items()}
    _, prompts = oracle.build("prefix_repetition", num_prompts=42, **flags)
    assert {len(ids) for ids in prompts} == {59}
    assert shared_lengths(prompts) == {len(oracle.ids("")), 50}
    prefixes = [tuple(ids[:50]) for ids in prompts]
    assert sorted(map(prefixes.count, set(prefixes))) == [10, 10, 11, 11]
    assert len(list(itertools.groupby(prefixes))) > 20, "the prefixes should be mixed"


@pytest.mark.parametrize("from_file", [True, False])
def test_sonnet(oracle, from_file):
    flags = {"dataset_path": shared("text/sonnet.txt")} if from_file else {"skip_chat_template": True}
    workload, prompts = oracle.build("sonnet", num_prompts=40, **flags)
    assert [len(ids) for ids in prompts] == [550] * 40
    assert shared_lengths(prompts) == {200}
    assert set(workload.column("output_tokens")) == {150}
    text = workload.column("prompt")[0]
    assert ("user\nRecite" in text) == from_file
    if from_file:
        assert "\n".join(flags["dataset_path"].read_text().splitlines()[:4]) in text


def test_generated_conversations(with_bos):
    flags = {"multi_turn_num_turns": 3, "multi_turn_system_len": 40, "multi_turn_delay_ms": 2.5}
    workload, _ = with_bos.build("multi_turn", num_prompts=5, input_len=30, output_len=6, **flags)
    (system,) = {session["system"] for session in workload.sessions}
    assert len(with_bos.ids(system, special=False)) == 40
    for session in workload.sessions:
        turns = session["turns"]
        assert [len(with_bos.ids(turn["prompt"], special=turn is turns[0])) for turn in turns] == [30] * 3
        assert [(turn["output_tokens"], turn["think_ms"]) for turn in turns] == [(6, 0), (6, 2.5), (6, 2.5)]
    assert len({turn["prompt"] for session in workload.sessions for turn in session["turns"]}) == 15


def requests_of(workload):
    return list(zip(workload.column("prompt"), workload.column("output_tokens"), strict=True))


@pytest.mark.parametrize("name", ["dummy_conversation", "glaive_toolcall_en_demo", "glaive_toolcall_zh_demo"])
def test_sharegpt_keeps_what_vllm_keeps(with_bos, name):
    path = shared(f"sharegpt/{name}.json")
    expected = []
    for record in json.loads(path.read_text()):
        prompt, reply = (turn["value"] for turn in record["conversations"][:2])
        inputs, outputs = len(with_bos.ids(prompt)), len(with_bos.ids(reply))
        if min(inputs, outputs) >= 4 and inputs <= 1024 and inputs + outputs <= 2048:
            expected.append((prompt, outputs))
    workload, _ = with_bos.build("sharegpt", dataset_path=path, no_oversample=True)
    assert sorted(requests_of(workload)) == sorted(expected)
    assert requests_of(workload) != expected


def test_sharegpt_limits_and_shortfall(tmp_path):
    shapes = [(3, 9), (4, 3), (4, 4), (1024, 1024), (1025, 4), (1024, 1025)]
    records = [{"conversations": [{"value": " a" * size} for size in shape]} for shape in shapes]
    path = tmp_path / "limits.json"
    path.write_text(json.dumps([*records, {"conversations": []}]))

    def lengths(**flags):
        workload = build("sharegpt", dataset_path=path, disable_shuffle=True, num_prompts=5, **flags)
        assert "usable records" in workload.warnings[0]
        return list(zip(workload.column("prompt_tokens"), workload.column("output_tokens"), strict=True))

    assert lengths() == [(4, 4), (1024, 1024)] * 2 + [(4, 4)]
    assert lengths(sharegpt_output_len=1, no_oversample=True) == [(4, 1), (4, 1), (1024, 1), (1024, 1)]
    assert "none of the 7 records" in refusal("sharegpt", dataset_path=path, sharegpt_output_len=2045)


def test_recorded_conversations(with_bos):
    path = shared("sharegpt/glaive_toolcall_en_demo.json")
    flags = {"disable_shuffle": True, "no_oversample": True, "multi_turn_num_turns": 3}
    workload, _ = with_bos.build("multi_turn", dataset_path=path, **flags)
    texts = [[turn["value"] for turn in record["conversations"]] for record in json.loads(path.read_text())]
    expected = [
        [(turns[i], len(with_bos.ids(turns[i + 1], special=False))) for i in range(0, min(len(turns), 6), 2)]
        for turns in texts
        if len(turns) >= 4
    ]
    turns = [
        [(turn["prompt"], turn["output_tokens"]) for turn in each["turns"]] for each in workload.sessions
    ]
    assert turns == expected


def test_a_templated_prompt_has_one_bos(with_bos):
    _, prompts = with_bos.build("sonnet", num_prompts=1)
    with ScriptedServer() as server:
        flags = ("--dataset-name", "multi_turn", "--multi-turn-num-turns", 2)
        server.bench("--tokenizer", with_bos.folder, *flags, prompts=1)
    assert all(body["prompt"].startswith("<start_of_turn>") for body in server.bodies)
    prompts += [with_bos.ids(body["prompt"]) for body in server.bodies]
    assert [(ids[0], ids.count(1)) for ids in prompts] == [(1, 1)] * 3


def test_custom_prompts_get_the_chat_template(tmp_path):
    path = tmp_path / "own.jsonl"
    path.write_text('{"prompt": "Hi <b>", "system": "Be brief.", "output_tokens": 5}\n')
    oracle = real(SMOLLM)
    expected = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi <b><|im_end|>\n"
    expected += "<|im_start|>assistant\n"
    workload, _ = oracle.build("custom", dataset_path=path, num_prompts=1)
    assert (requests_of(workload), workload.sessions[0]["system"]) == ([(expected, 5)], "")
    workload, _ = oracle.build(
        "custom", dataset_path=path, num_prompts=1, skip_chat_template=True, custom_output_len=9
    )
    assert (requests_of(workload), workload.sessions[0]["system"]) == ([("Hi <b>", 9)], "Be brief.")


@pytest.mark.parametrize(("name", "count", "scale"), [("conversation", 12, 1), ("synthetic", 400, 1 / 64)])
def test_mooncake_shares_what_its_hash_ids_share(with_bos, name, count, scale):
    path = shared(f"traces/mooncake_{name}_trace.jsonl")
    rows = [json.loads(line) for line in path.read_text().splitlines()[:count]]
    workload, prompts = with_bos.build(
        "mooncake", dataset_path=path, num_prompts=count, trace_input_scale=scale
    )
    assert [len(ids) for ids in prompts] == [max(int(row["input_length"] * scale + 0.5), 2) for row in rows]
    assert workload.column("output_tokens") == [row["output_length"] for row in rows]
    assert workload.starts_ms == pytest.approx([row["timestamp"] for row in rows], abs=1e-5)
    pairs_that_share = 0
    for i, j in itertools.combinations(range(count), 2):
        blocks = shared_length(rows[i]["hash_ids"], rows[j]["hash_ids"])
        expected = min(blocks * 512 * scale, len(prompts[i]), len(prompts[j])) if blocks else 1
        assert shared_length(prompts[i], prompts[j]) == expected
        pairs_that_share += blocks > 0
    assert pairs_that_share > 0


@pytest.mark.parametrize("name", ["code", "conv"])
def test_azure_scaled_in_time_and_length(with_bos, name):
    path = shared(f"traces/AzureLLMInferenceTrace_{name}.csv")
    rows = list(csv.DictReader(path.read_text().splitlines()))[:300]
    flags = {
        "trace_time_scale": 0.5,
        "trace_max_input_len": 200,
        "trace_output_scale": 2,
        "trace_max_output_len": 99,
    }
    workload, prompts = with_bos.build("azure", dataset_path=path, num_prompts=300, **flags)
    times = [datetime.datetime.fromisoformat(row["TIMESTAMP"]) for row in rows]
    assert workload.starts_ms == pytest.approx(
        [(t - times[0]).total_seconds() * 500 for t in times], abs=1e-3
    )
    assert [len(ids) for ids in prompts] == [min(int(row["ContextTokens"]), 200) for row in rows]
    assert workload.column("output_tokens") == [min(2 * int(row["GeneratedTokens"]), 99) for row in rows]
    assert shared_lengths(prompts) == {1}


def test_timed_trace_takes_vllms_flags():
    flags = {"dataset_path": shared("traces/mooncake_conversation_trace.jsonl"), "num_prompts": 30}
    spelled_out = build(
        "timed_trace", timed_trace_chunk_hash_size=512, timed_trace_sec_multiplier=0.001, **flags
    )
    assert spelled_out == build("mooncake", **flags)
    assert "line 1: 14 hash ids of 16 tokens" in refusal("timed_trace", **flags)
    assert build("mooncake", no_self_timed=True, **flags).starts_ms == [None] * 30


@pytest.mark.parametrize(
    ("name", "flags", "status", "message"),
    [
        ("shargpt", {}, 2, "one of random, sharegpt"),
        ("sharegpt", {}, 2, "add --dataset-path"),
        ("random", {"dataset_path": "a.json"}, 2, "say with --dataset-name"),
        ("custom", {"dataset_path": "/no/such/file"}, 1, "cannot read /no/such/file"),
        ("random", {"num_prompts": 0}, 2, "--num-prompts is 0"),
        ("random", {"random_range_ratio": 1}, 2, "give 0 for fixed lengths"),
        ("random", {"trace_time_scale": "nan"}, 2, "--trace-time-scale is nan"),
        ("random", {"num_prompts": 10**7, "random_input_len": 10**7}, 1, "GB of memory"),
        ("sonnet", {"sonnet_input_len": 100}, 1, "lower --sonnet-prefix-len"),
        ("prefix_repetition", {"num_prompts": 3}, 1, "3 prompts cannot use 10 prefixes"),
    ],
)
def test_bad_options(name, flags, status, message):
    assert message in refusal(name, status, **flags)
