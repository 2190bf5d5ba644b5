"""The template language, against Jinja2 as `transformers` sets it up."""

import json
import random
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import BUILD, ROOT
from transformers.utils.chat_template_utils import _compile_jinja_template

FAILS = "(an error)"
VARIABLES = {
    "one": 1,
    "n": 5,
    "word": "añ日本😀z",
    "numbers": [3, 1, 4, 1, 5, 9],
    "user": {"name": "Ada", "age": 36, "tags": ["x", "y"], "items": "own", "pop": 1, "_id": 7, "pet": None},
    "people": [
        {"name": "bo", "city": "Rome", "age": 30, "job": {"title": "cook"}},
        {"name": "Al", "city": "oslo", "age": 41, "job": {"title": "pilot"}},
        {"name": "Cy", "city": "rome", "age": 30, "job": {}},
    ],
    "tree": [{"id": 1, "kids": [{"id": 2, "kids": [{"id": 3, "kids": []}]}]}, {"id": 4, "kids": []}],
    "odd": 'it\'s "q" \\ \n\t\r\x00\x1f\x7f\x85\xa0\xad\u200b\u2028é\U000e0001<&>',
    "wide": {f"k{i}": i for i in range(40)},
    "edges": [2**64 - 1, 2**63 - 1, -(2**63), 1e16, 1e15, 1e-5, 0.0001, -0.0, 1.0, 1e100, 5e-324],
}


def read_corpus():
    sections = (ROOT / "tests/unit/jinja/corpus.txt").read_text(encoding="utf-8").split("\n== ")[1:]
    lines = (section.strip().split("\n") for section in sections)
    return {topic: [source.replace("⏎", "\n") for source in sources] for topic, *sources in lines}


CORPUS = read_corpus()


def ask_probe(requests):
    lines = "".join(json.dumps(request) + "\n" for request in requests).encode()
    output = subprocess.run([BUILD / "probe_jinja"], input=lines, stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def ask_both(requests, oracle):
    """The probe's replies and the oracle's results, worked out at the same time."""
    with ThreadPoolExecutor(1) as pool:
        replies = pool.submit(ask_probe, requests)
        results = list(oracle)
    return replies.result(), results


def jinja2_result(source):
    try:
        with warnings.catch_warnings(action="ignore"):
            return _compile_jinja_template(source).render(VARIABLES)
    except Exception:
        return FAILS


def compare(sources):
    """Asserts that all results are equal, and returns them."""
    requests = [{"source": source, "variables": VARIABLES} for source in sources]
    replies, results = ask_both(requests, map(jinja2_result, sources))
    wrong = [
        f"{source!r}\n  jinja2: {result!r}\n  ours:   {reply!r}"
        for source, result, reply in zip(sources, results, replies, strict=True)
        if reply.get("text", FAILS) != result
    ]
    assert not wrong, f"{len(wrong)} differ:\n" + "\n".join(wrong[:40])
    return results


@pytest.mark.parametrize("topic", CORPUS)
def test_corpus(topic):
    sources = CORPUS[topic]
    for source, result in zip(sources, compare(sources), strict=True):
        assert (result == FAILS) == topic.endswith("errors"), source


def random_layout(rng, depth=2):
    def space():
        return "".join(
            rng.choices([" ", "\t", "\n", "\r\n", "x", "\u3000"], [4, 1, 4, 1, 2, 1], k=rng.randrange(4))
        )

    def tag(opening, inside, closing):
        before, after = rng.choices(["", "", "-", "+"], k=2)
        return f"{space()}{opening}{before} {inside} {after}{closing}"

    def piece():
        match rng.randrange(4 if depth else 3):
            case 0:
                return tag("{{", "n", "}}").replace("+}}", "}}")
            case 1:
                return tag("{#", "note", "#}")
            case 2:
                return tag("{%", "raw", "%}").replace("+%}", "%}") + space() + tag("{%", "endraw", "%}")
        return tag("{%", "if n", "%}") + random_layout(rng, depth - 1) + tag("{%", "endif", "%}")

    return "".join(piece() + space() for _ in range(rng.randrange(4)))


def test_random_white_space():
    rng = random.Random(1)
    assert FAILS not in compare([random_layout(rng) for _ in range(400)])


ATOMS = "0 1 2 -3 2.5 n true none missing '' 'a' 'aB' word numbers [] (1,2) user user.name [1,'a']"
INFIXES = "+,-,*,/,//,~,==,!=,<,>=,in,not in,and,or"
# Slices use a variable: Jinja2 forgives a bad slice that it can work out while compiling.
SUFFIXES = (
    "[0],[-1],[one:],[::-one],.name,|string,|length,|list,|first,|int,|abs,|tojson,|default(7),|join('-'),|upper,"
    "|trim,|sort,|sum,|max,|select|list,|unique|list,|float,|safe,is defined,is none,is string,is iterable,"
    "is sequence,is number,is mapping"
)


def random_expression(rng, depth=3):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS.split())
    a, b, c = (random_expression(rng, depth - 1) for _ in range(3))
    shapes = [
        f"{a} {rng.choice(INFIXES.split(','))} {b}",
        f"(({a}){rng.choice(SUFFIXES.split(','))})",
        f"(not {a})",
        f"({a} if {b} else {c})",
    ]
    return rng.choices(shapes, [4, 4, 1, 1])[0]


def test_random_expressions():
    rng = random.Random(2)
    sources = [f"{{{{ {random_expression(rng)} }}}}" for _ in range(1500)]
    assert compare(sources).count(FAILS) < 1000


def test_random_slices():
    rng = random.Random(3)
    bounds = ["", "none", *map(str, range(-9, 10))]

    def subscript():
        return rng.choice([str(rng.randrange(-9, 10)), ":".join(rng.choices(bounds, k=rng.choice([2, 3])))])

    compare([f"{{{{ {rng.choice(['word', 'numbers'])}[{subscript()}] }}}}" for _ in range(500)])


def test_random_floats():
    rng = random.Random(4)
    numbers = [
        round(rng.uniform(-9, 9), rng.randrange(18)) * 10.0 ** rng.randrange(-20, 20) for _ in range(300)
    ]
    body = "{{ x, x|round(2), x % 7, '%.3g %e %8.2f' % (x, x, x), '{:,.1f} {:.4}'.format(x, x) }}"
    assert FAILS not in compare([f"{{% set x = {number!r} %}}{body}" for number in numbers])


def test_random_word_wrapping():
    rng = random.Random(5)

    def source():
        text = "".join(rng.choices("aé1.- \n", [8, 3, 1, 1, 3, 3, 0.2], k=rng.randrange(40)))
        flags = rng.choices([True, False], k=2)
        return f"{{{{ {text!r}|wordwrap({rng.randrange(1, 12)}, {flags[0]}, '|', {flags[1]}) }}}}"

    assert FAILS not in compare([source() for _ in range(400)])
