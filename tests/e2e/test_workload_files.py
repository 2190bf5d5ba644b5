"""Datasets as people save them give the clean file's workload, or an error that names the line."""

import csv
import gzip
import io
import json
import random
import re

import pytest
from workload_support import build, refusal, run

PROMPTS = [("Say hi", 3), ('Two\nlines; "quoted", and\ttabbed', 1200), ("# Größe 😀 \\", 40)]
OWN = [{"prompt": prompt, "output_tokens": tokens} for prompt, tokens in PROMPTS]
CHAT = [("human", "Name a long river in Africa"), ("gpt", "The Nile is one such river")] * 2
TRACE_HEADER = "TIMESTAMP,ContextTokens,GeneratedTokens\n"


def jsonl(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


def table(rows=PROMPTS, header=("prompt", "output_tokens"), **options):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **options).writerows([header, *rows])
    return text.getvalue()


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "dataset"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return {"dataset_path": path, "disable_shuffle": True, "no_oversample": True}

    return write


LAYOUTS = {
    "jsonl": jsonl(OWN),
    "blank lines and comments": "// mine\n\n" + jsonl(OWN, ensure_ascii=False).replace("\n", "\n \n"),
    "array": json.dumps(OWN, indent=2),
    "trailing commas": json.dumps(OWN).replace("}", ",}").replace("]", ",]"),
    "enclosed array": json.dumps({"name": "x", "data": OWN, "version": 2}),
    "pretty objects": jsonl(OWN, indent=1),
    "other keys": jsonl({"Prompt": text, "outputTokens": str(n), "x": float("nan")} for text, n in PROMPTS),
    "csv": table(),
    "semicolons": "sep=;\n" + table(delimiter=";", quoting=csv.QUOTE_ALL),
    "tabs": table(delimiter="\t", header=(" PROMPT ", "Output Tokens")),
    "title": "[Draft] Prompts, by Ann,\n,\n" + table() + ",\n\n",
    "totals": table() + "Total,1243\n",
    "fenced table": "```csv\n" + table() + "```\n",
    "fenced jsonl": "```jsonl\n" + jsonl(OWN) + "```\n",
    "joined": table(PROMPTS[:1]) + table(PROMPTS[1:]),
    "spreadsheet numbers": table(
        [(i, f"{n:,}", text) for i, (text, n) in enumerate(PROMPTS)], ("", "max_tokens", "Text")
    ),
}
ENCODINGS = {
    "plain": str.encode,
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").rstrip().encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 big-endian, no bom": lambda text: text.encode("utf-16-be"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_own_prompts(save, layout):
    for encode in ENCODINGS.values():
        workload = build("custom", **save(encode(LAYOUTS[layout])))
        assert list(zip(workload.column("prompt"), workload.column("output_tokens"), strict=True)) == PROMPTS


@pytest.mark.parametrize(
    ("content", "prompts"),
    [
        ('prompt\nOne, two\n"Three\nfour"\n', ["One, two", "Three\nfour"]),
        ('["One", "Two"]', ["One", "Two"]),
        ('{"prompt": "One", "stop": ["x"]}', ["One"]),
        (r'{"prompt": "cut \ud83d \\ud83d \ud83d\ude00"}', ["cut \ufffd \\ud83d 😀"]),
    ],
)
def test_prompts_without_lengths(save, content, prompts):
    workload = build("custom", **save(content))
    assert (workload.column("prompt"), set(workload.column("output_tokens"))) == (prompts, {256})


def test_a_length_left_out_is_reported(save):
    workload = build("custom", **save(table([("a", 5), ("b", "")])))
    assert workload.column("output_tokens") == [5, 256]
    assert any(warning.startswith("1 of the dataset's 2 records") for warning in workload.warnings)


def test_a_pipe():
    workload = build("custom", stdin=jsonl(OWN).encode(), dataset_path="/dev/stdin", num_prompts=3)
    assert sorted(workload.column("output_tokens")) == [3, 40, 1200]


def test_conversations_in_other_shapes(save):
    def sharegpt(turns):
        return json.dumps([{"conversations": [{"from": role, "value": text} for role, text in turns]}])

    roles = {"human": "User", "gpt": "Assistant"}
    messages = [{"Role": roles[role], "Content": [{"type": "text", "text": text}]} for role, text in CHAT]
    with_system = sharegpt([("system", "Be brief."), *CHAT])
    clean = build("sharegpt", **save(sharegpt(CHAT)))
    assert clean.column("prompt") == [CHAT[0][1]]
    assert build("sharegpt", **save(with_system)) == clean
    assert build("sharegpt", **save(jsonl([{"Messages": messages}]))) == clean

    (chat,) = build("multi_turn", **save(sharegpt(CHAT))).sessions
    assert len(chat["turns"]) == 2
    assert build("multi_turn", **save(with_system)).sessions == [chat | {"system": "Be brief."}]
    assert build("multi_turn", **save(sharegpt([("gpt", "Hello"), *CHAT]))).sessions == [chat]


def test_sonnet_lines(save):
    text = "".join(f"Line {i} of the poem,\n" for i in range(30))
    clean = build("sonnet", num_prompts=3, **save(text))
    assert build("sonnet", num_prompts=3, **save(text.replace("\n", " \r\n\r\n").encode("utf-16"))) == clean


def timed(*times):
    return TRACE_HEADER + "".join(f'"{time}",5,5\n' for time in times)


@pytest.mark.parametrize(
    "times",
    [
        ("2023-11-30 23:59:59.5000000", "2023-12-01 00:00:01"),
        ("2023-11-30T23:59:59.5Z", "2023-12-01T05:30:01+05:30"),
        ("2023/11/30 23:59:59,5 UTC", "2023/11/30 16:00:01 -0800"),
        ("11/30/2023 11:59:59.5 PM", "12/1/2023 12:00:01\u202fAM"),
        ("30.11.23 23:59:59.5", "01.12.23 00:00:01"),
        ("01/02/2024 9:59:59.5", "01/02/2024 10:00:01"),
        ("Thu, 30 Nov 2023 23:59:59.5 GMT", "Fri Dec 1 00:00:01 UTC 2023"),
        ("February 29th, 2024 at 11:59:59.5 pm", "1-Mar-24 0:00:01"),
        ("11:59:59.5", "12:00:01"),
        ("1700000000.25", "1 700 000 001,75"),
    ],
)
def test_time_spellings(save, times):
    assert build("timed_trace", **save(timed(*times))).starts_ms == [0, 1500]


def test_a_trace_as_a_table_with_its_own_labels(save):
    rows = [(2000, 20, 1, [7, 8]), (1000, 40, 2, [7, 9, 10]), (3000, 5, 0, [])]
    keys = ("timestamp", "input_length", "output_length", "hash_ids")
    clean = build("timed_trace", **save(jsonl(dict(zip(keys, row, strict=True)) for row in rows)))
    assert (clean.starts_ms, clean.column("output_tokens")) == ([0, 1e6, 2e6], [2, 1, 1])
    assert any("sorted" in warning for warning in clean.warnings)
    labels = {f"timed_trace_label_{key}": label for key, label in zip(keys, "tiob", strict=True)}
    assert build("timed_trace", **labels, **save(table(rows, "TIOB", delimiter=";"))) == clean


def test_a_trace_is_read_no_further_than_needed(save):
    assert build("timed_trace", num_prompts=2, **save(timed(1, 2) + '"broken')).starts_ms == [0, 1000]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("custom", "\ufeff \r\n", "is empty"),
        ("custom", "[]", "holds no records"),
        ("custom", gzip.compress(b"{}", mtime=0), "gunzip"),
        ("custom", "a,b\n1,2\n", "header with prompt"),
        ("custom", "prompt,id\r\nfine,1\r\ncafé,2\r\n".encode("cp1252"), "line 3: the text is not UTF-8"),
        ("custom", 'prompt,id\n"a\nb",1\nyes, no,2\n', "line 4: the row has 3 fields"),
        ("custom", 'prompt,id\na,1\n"b,2\n', "line 3: a quote opens here"),
        ("custom", 'prompt,id\n"a" b,1\n', "line 2: text follows a closing quote"),
        ("custom", "prompt,Prompt\na,b\n", "line 2: two fields are named"),
        ("custom", "prompt;max_tokens\na;1.000\n", 'line 2: output_tokens is "1.000", where the point'),
        ("custom", "prompt,max_tokens\na,1.5\n", 'line 2: output_tokens is "1.5"; write a whole'),
        ("custom", '{"prompt": "a", "max_tokens": -4}', 'line 1: output_tokens is "-4"'),
        ("custom", '{"prompt": "a"}\n\n{"promt": "b"}', "line 3: prompt is missing"),
        ("custom", '{"prompt": "a"}\n{"prompt": [1]}', "line 2: prompt is not text"),
        ("custom", '{"prompt": "a"}\n{"prompt": "b"\n{"prompt": "c"}', "line 2: the record that starts here"),
        ("custom", '{"prompt": "a"}\n{"prompt": \x1b}', "line 2: the record .* is not valid JSON"),
        ("custom", '[{"prompt": "a"},\n{"prompt": "b"}', "line 2: the file ends inside its array"),
        ("custom", '{"prompt": ' + "[" * 100_000 + "]" * 100_000 + "}", "line 1: .* nested 128 levels"),
        ("sharegpt", '{"messages": [{"Role": "user", "body": "a"}]}', 'value is missing .*"Role, body"'),
        ("azure", TRACE_HEADER + "10:00,,5\n", "line 2: .*ContextTokens.* has no value"),
        ("sharegpt", jsonl(OWN), "line 1: conversations is missing"),
        ("sharegpt", '[\n{"conversations": ["a", "b"]}]', "line 2: conversations is not a list of turns"),
        ("azure", timed("01/02/2024 10:00", "02/02/2024 10:00"), "line 3: .* whether day or month"),
        ("azure", timed("2024-02-01 10:00Z", "2024-02-01 10:01"), "line 3: .* another form"),
        ("azure", timed("2023-02-29 10:00"), "line 2: .* is not a time"),
        ("azure", timed("15:46.7"), "line 2: .* is not a time"),
        ("azure", timed(45246.76), "line 2: .* has no unit"),
        ("timed_trace", timed("1,234"), "line 2: the comma"),
        ("timed_trace", timed(-1e308, 1e308), "over 366 days"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_faults_are_named(save, name, content, message):
    assert re.search(message, refusal(name, **save(content)))


def test_damaged_files_are_read_or_refused(save):
    rng = random.Random(0)
    samples = [("custom", text) for text in LAYOUTS.values()]
    samples.append(("azure", timed("Nov 30, 2023 11:59:59.5 PM +01:00", "1/12/2023 0:00:01Z")))
    for _ in range(200):
        name, text = rng.choice(samples)
        data = bytearray(text.encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 5, 999])] = bytes([rng.choice(b'"\\{}[],:/*#\n\r\0\xff9u')])
        result = run(name, **save(bytes(data)))
        assert result.returncode == 0 or (result.returncode == 1 and "dataset" in result.stderr.decode()), (
            data
        )
