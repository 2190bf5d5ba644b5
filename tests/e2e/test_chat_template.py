"""Chat templates, against `transformers`."""

import json

import pytest
from support import SMOLLM, real_model, shared
from test_jinja import FAILS, ask_both, ask_probe
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer, PreTrainedTokenizerFast


def message(role, content, **fields):
    return {"role": role, "content": content, **fields}


def function_tool(name, description, properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def tool_call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def text_parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


WEATHER = {
    "city": {"type": "string", "description": "Where, such as 'Zürich' or \"東京\""},
    "unit": {"type": "string", "description": "<unit>", "enum": ["°C", "°F"], "default": "°C"},
    "days": {"type": "integer", "description": "How far ahead", "minimum": 0, "maximum": 2**64 - 1},
}
PLOT = {
    "points": {"type": "array", "description": "Values", "items": {"type": "number", "multipleOf": 1e-05}},
    "style": {"type": "object", "description": "Looks", "properties": {"bold": {"type": "boolean"}}},
    "title": {"type": ["string", "null"], "description": "Two\nlines", "nullable": True},
}
TOOLS = [function_tool("weather", "Today's weather & more", WEATHER), function_tool("plot", "Draws", PLOT)]
CALLS = [
    tool_call("call00001", "weather", {"city": "東京", "days": 2}),
    tool_call("call00002", "plot", {"points": [1.0, 2.5e-7], "style": {"bold": True}, "title": None}),
]
SYSTEM = message("system", " Be brief.\n")
ASK = message("user", "Weather?")
RESULTS = [
    message("tool", '{"°C": 21}', tool_call_id="call00001", name="weather"),
    message("tool", "drawn", tool_call_id="call00002", name="plot"),
]
ANSWER = message("assistant", "It is warm. ")

CONVERSATIONS = {
    "one turn": [ASK],
    "several turns": [ASK, ANSWER, message("user", "And tomorrow?"), ANSWER, message("user", "")],
    "ends with an answer": [ASK, ANSWER],
    "unicode": [message("user", "\u3000é 日本語 👩‍👩‍👧 \u2028\x00 {{ x }} {% y %} <&'\"\\>\r\n\xa0")],
    "parts": [message("user", text_parts("One. ", "Two.")), message("assistant", text_parts("Three "))],
    "one call": [ASK, message("assistant", "", tool_calls=CALLS[:1]), RESULTS[0]],
    "two calls": [ASK, message("assistant", "Let me see.", tool_calls=CALLS), *RESULTS, ANSWER, ASK],
    "null content": [ASK, message("assistant", None, tool_calls=CALLS[:1], name=None), RESULTS[0]],
    "arguments as text": [
        ASK,
        message("assistant", "", tool_calls=[tool_call("call00001", "weather", '{"city": "Oslo"}')]),
        RESULTS[0],
    ],
    "inline reasoning": [ASK, message("assistant", "<think>\nHm.\n</think>\n\nWarm."), ASK],
    "reasoning field": [ASK, message("assistant", "Warm.", reasoning="Hm.")],
    "roles out of turn": [ASK, ASK, SYSTEM, message("narrator", "Meanwhile")],
}
OPTIONS = [
    {"add_generation_prompt": True},
    {"add_generation_prompt": False},
    {"continue_final_message": True},
    {"add_generation_prompt": True, "variables": {"enable_thinking": False, "bos_token": "<start>"}},
]
REQUESTS = [
    {"messages": system + messages, "tools": tools, **options}
    for messages in CONVERSATIONS.values()
    for system in ([], [SYSTEM])
    for tools in (None, TOOLS[:1], TOOLS)
    for options in OPTIONS
]


def transformers_result(tokenizer, request):
    options = {
        key: value for key, value in request.items() if key not in ("messages", "variables", "replacement")
    }
    try:
        return tokenizer.apply_chat_template(
            request["messages"],
            chat_template=request.get("replacement"),
            tokenize=False,
            **options,
            **request.get("variables", {}),
        )
    except Exception:
        return FAILS


def compare_chats(folder, requests, tokenizer=None):
    """Asserts that all results are equal, and returns them."""
    tokenizer = tokenizer or PreTrainedTokenizerFast.from_pretrained(folder)
    # Some templates print the date, which may change between the two renderings.
    replies, before = ask_both(
        [{"folder": str(folder), **request} for request in requests],
        (transformers_result(tokenizer, request) for request in requests),
    )
    for request, result, reply in zip(requests, before, replies, strict=True):
        if reply.get("text", FAILS) != result:
            assert reply.get("text", FAILS) == transformers_result(tokenizer, request), (
                request,
                reply.get("error"),
            )
    return before


def write_folder(folder, files=None, **config):
    folder.mkdir(exist_ok=True)
    Tokenizer(models.BPE()).save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": "</s>", **config}
    for name, content in {"tokenizer_config.json": config, **(files or {})}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return folder


def ask_once(folder, messages=(ASK,), **request):
    return ask_probe([{"folder": str(folder), "messages": messages, **request}])[0]


def test_shared_templates(tmp_path):
    paths = sorted(shared("templates").glob("*.jinja"))
    assert paths
    for path in paths:
        folder = write_folder(tmp_path / path.stem, {"chat_template.jinja": path.read_text()})
        results = compare_chats(folder, REQUESTS)
        assert len(results) - results.count(FAILS) >= 20, path.name


def test_real_model():
    folder = real_model(SMOLLM, weights=False)
    assert compare_chats(folder, REQUESTS, AutoTokenizer.from_pretrained(folder))[0] != FAILS


NAMED = [{"name": name, "template": f"{name} in config"} for name in ("rag", "tool_use", "default")]
TOOL_FILE = "additional_chat_templates/tool_use.jinja"


@pytest.mark.parametrize(
    ("files", "in_config", "expected"),
    [
        ({}, "config", ["config", "config"]),
        ({}, NAMED, ["default in config", "tool_use in config"]),
        ({"chat_template.jinja": "file"}, NAMED, ["file", "file"]),
        ({"chat_template.jinja": "file", TOOL_FILE: "tools"}, "config", ["file", "tools"]),
        ({"chat_template.jinja": "file", TOOL_FILE: "{% broken"}, None, ["file", FAILS]),
        ({TOOL_FILE: "tools"}, "config", [FAILS, "tools"]),
        ({"chat_template.json": {"chat_template": "old"}}, "config", ["config", "config"]),
    ],
)
def test_which_template_is_used(tmp_path, files, in_config, expected):
    write_folder(tmp_path, files, chat_template=in_config)
    requests = [
        {"messages": [ASK]},
        {"messages": [ASK], "tools": TOOLS},
        {"messages": [ASK], "replacement": "own"},
    ]
    assert compare_chats(tmp_path, requests) == [*expected, "own"]


def test_processor_file_is_the_last_resort(tmp_path):
    write_folder(tmp_path, {"chat_template.json": {"chat_template": "old"}})
    assert ask_once(tmp_path)["text"] == "old"


@pytest.mark.parametrize("extra", [{}, {"added_tokens_decoder": {}}])
def test_special_tokens(tmp_path, extra):
    source = "{{ [bos_token, eos_token, pad_token, unk_token, image_token, audio_token, add_bos_token] }}"
    write_folder(
        tmp_path,
        {"special_tokens_map.json": {"eos_token": {"content": "<old>"}, "unk_token": "<unk>"}},
        chat_template=source,
        bos_token={"__type": "AddedToken", "content": "<b>"},
        pad_token=None,
        image_token="<image>",
        extra_special_tokens={"audio_token": "<audio>"},
        add_bos_token=True,
        **extra,
    )
    assert "<b>" in compare_chats(tmp_path, [{"messages": [ASK]}])[0]


def test_what_the_template_is_given(tmp_path):
    write_folder(
        tmp_path, chat_template="{{ messages, tools, documents, add_generation_prompt }}{# content #}"
    )
    fields = [
        {"reasoning": "a"},
        {"thinking": "a", "reasoning_content": "b"},
        {"reasoning_content": None, "thinking": "a"},
    ]
    requests = [{"messages": [message("assistant", "x", **extra, last=1)]} for extra in fields]
    requests += [
        {"messages": [ASK], "tools": [], "variables": {"documents": [{"title": "t"}]}},
        {"messages": []},
    ]
    requests += [{"messages": [ASK], "add_generation_prompt": True, "continue_final_message": True}]
    assert compare_chats(tmp_path, requests + REQUESTS)[0] != FAILS


def test_bom_and_crlf_give_the_clean_result(tmp_path):
    source = (
        "{% for m in messages %}\n  {% if m %}\n{{ m.content + '\n' }}\n  {% endif %}\n{% endfor %}\nend\n"
    )
    clean = write_folder(tmp_path / "clean", {"chat_template.jinja": source})
    saved = "\ufeff" + source.replace("\n", "\r\n")
    config = "\ufeff" + json.dumps({"bos_token": "<s>"}, indent=1).replace("\n", "\r\n")
    windows = write_folder(
        tmp_path / "windows", {"chat_template.jinja": saved, "tokenizer_config.json": config}
    )
    expected = compare_chats(clean, [{"messages": [ASK]}])[0]
    assert ask_once(windows)["text"] == ask_once(clean, replacement=saved)["text"] == expected


@pytest.mark.parametrize(
    ("files", "words", "not_found"),
    [
        ({}, ["no chat template", "--chat-template"], True),
        ({"chat_template.jinja": "a\n{% if %}"}, ["chat_template.jinja", "line 2", "--chat-template"], False),
        ({"tokenizer_config.json": "{"}, ["tokenizer_config.json", "invalid JSON"], False),
        (
            {"tokenizer_config.json": {"chat_template": [1]}},
            ["tokenizer_config.json", "must be a string"],
            False,
        ),
        ({"chat_template.jinja": "{{ raise_exception('No\\nway') }}"}, ["line 1: No", "way"], False),
    ],
)
def test_errors_name_the_cause(tmp_path, files, words, not_found):
    reply = ask_once(write_folder(tmp_path, files))
    assert all(word in reply["error"] for word in words), reply
    assert "\n" not in reply["error"]
    assert reply["not_found"] == not_found


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("{{ m.content }}", False),
        ("{% for call in m.tool_calls %}{{ m.content }}{% endfor %}", False),
        ("{% for line in m.content.split() %}{% endfor %}", False),
        ("{% for part in m['content'] | selectattr('text') %}{% endfor %}", True),
        ("{% set parts = m.get('content') or [] %}{% for part in parts[1:] %}{% endfor %}", True),
        ("{% macro show(a, b) %}{% for part in b %}{% endfor %}{% endmacro %}{{ show(1, m.content) }}", True),
    ],
)
def test_takes_content_parts(tmp_path, body, expected):
    write_folder(tmp_path, chat_template=f"{{% for m in messages %}}{body}{{% endfor %}}")
    assert ask_once(tmp_path)["takes_content_parts"] == expected
