// Limits and hostile input. What templates mean is tested against Jinja2, in tests/e2e/test_jinja.py.
#include "jinja/template.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "base/json.h"

namespace onset::jinja {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr Limits kSmall = {.steps = 200'000, .memory_bytes = 4 << 20, .text_bytes = 1 << 20};

// The text, or else the error's message.
std::string outcome(std::string_view source, const Limits& limits = kSmall, const Json& data = nullptr) {
  const Result<std::string> text = capture([&] {
    const Variable variable{"data", &data};
    return Template::parse(source).or_throw().render({&variable, 1}, limits).or_throw();
  });
  if (text.ok()) return *text;
  EXPECT_EQ(text.error().code, ErrorCode::kInvalid) << source;
  return text.error().message;
}

std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

// Sets ns.v to `next`, `count` times over, and then prints `result`.
std::string iterated(std::string_view first, std::string_view next, int count, std::string_view result) {
  return fmt::format(
      "{{% set ns = namespace(v={}) %}}{{% for i in range({}) %}}{{% set ns.v = {} %}}{{% endfor %}}{{{{ {} "
      "}}}}",
      first, count, next, result);
}

TEST(JinjaLimits, DeepSyntaxIsRefused) {
  for (const std::string_view opening :
       {"(", "[", "-", "not ", "f(", "a[", "1 if 1 else ", "a|d(", "a is eq ["}) {
    EXPECT_THAT(outcome("{{ " + repeated(opening, 2000) + " }}"), HasSubstr("limit of 128 levels"))
        << opening;
  }
  for (const std::string_view tag : {"{% if 1 %}", "{% for a in b %}", "{% set a %}", "{% macro f() %}"}) {
    EXPECT_THAT(outcome(repeated(tag, 2000)), HasSubstr("limit of 128 levels")) << tag;
  }
  EXPECT_THAT(outcome("{% set " + repeated("(", 2000) + " %}"), HasSubstr("limit of 128 levels"));
  EXPECT_EQ(outcome("{{ " + repeated("(", 100) + "1" + repeated(")", 100) + " }}"), "1");
}

TEST(JinjaLimits, DeepRecursionIsAnErrorOnAThreadsStack) {
  const std::vector<std::string> sources = {
      "{{ 1" + repeated(" + 1", 5000) + " }}",
      "{{ 1" + repeated("|abs", 5000) + " }}",
      "{{ ['a']|map(" + repeated("'map', ", 5000) + "'trim') }}",
      "{{ ('{0:' * 1100 ~ '}' * 1100).format('') }}",
      "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
      "{% macro f(a=f()) %}{% endmacro %}{{ f() }}",
      "{% macro f() %}{% call f() %}{% endcall %}{{ caller }}{% endmacro %}{{ f() }}",
      "{% for a in [1] recursive %}{% filter trim %}{{ loop([1]) }}{% endfilter %}{% endfor %}",
      "{% set ns = namespace() %}{% set ns.self = ns %}{{ ns }}",
      iterated("1", "[ns.v]", 5000, "ns.v"),
      iterated("1", "{'a': ns.v}", 5000, "ns.v|tojson"),
      iterated("1", "(ns.v,)", 5000, "{ns.v: 1}"),
      iterated("[1, 2]", "[[ns.v[0]], [ns.v[1]]]", 5000, "ns.v[0] == ns.v[1]"),
  };
  constexpr Limits kRoomy = {.steps = 5'000'000};
  std::thread([&] {
    for (const std::string& source : sources) {
      EXPECT_THAT(outcome(source, kRoomy), HasSubstr("limit of 1000 levels")) << source.substr(0, 100);
    }
  }).join();
}

TEST(JinjaLimits, EndlessWorkRunsOutOfSteps) {
  const std::string spin =
      "{% set r = range(1000) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}";
  for (const std::string& source : {
           spin,
           iterated("[1, 1]", "[[ns.v[0]] * 2, [ns.v[1]] * 2]", 60, "ns.v[0] == ns.v[1]"),
           iterated("1", "(ns.v, ns.v)", 60, "{ns.v: 1}"),
           "{% set s = 'a' * 100000 %}" + iterated("0", "'b' in s", 1000, "1"),
           "{% set s = 'a' * 100000 %}" + iterated("0", "s|length", 1000, "1"),
           std::string("{{ ('a' * 100000).rfind('a' * 5000 ~ 'ba') }}"),
       }) {
    EXPECT_THAT(outcome(source), HasSubstr("limit of 200000 steps")) << source;
  }
}

TEST(JinjaLimits, HugeResultsAreRefused) {
  for (const std::string_view expression :
       {"'ab' * 2**62", "[1] * 2**62", "'a'.center(2**62)", "'a\nb'|indent(2**62)",
        "[1]|tojson(indent=2**62)", "'%2000000000s' % 1", "'{:2000000000}'.format(1)", "'%.2000000000f' % 1",
        "[1]|batch(2**62, 0)", "[1]|slice(2**62)", "range(2**62)", "('a' * 9999).replace('a', 'b' * 9999)",
        "'\t'.expandtabs(2**62)", "2**64", "9223372036854775807 + 1", "1e300|int"}) {
    EXPECT_THAT(outcome(fmt::format("{{{{ {} }}}}", expression)), HasSubstr("limit of")) << expression;
  }
  EXPECT_THAT(outcome(iterated("'a'", "ns.v ~ ns.v", 60, "1")), HasSubstr("text is longer than the limit"));
  EXPECT_THAT(outcome(iterated("[1]", "ns.v + ns.v", 60, "1")), HasSubstr("bytes of memory"));
  EXPECT_THAT(outcome(std::string(kMaxSourceBytes + 1, 'a')), HasSubstr("the limit is 1048576"));
}

// The budgets are far below what quadratic work would need.
TEST(JinjaLimits, LongConversationsTakeLinearWork) {
  constexpr int kCount = 5000;
  const Json messages = Json::array_t(kCount, {{"role", "user"}, {"content", "0123456789"}});
  const std::string_view source =
      "{% set ns = namespace(text='', seen=[]) %}{% for m in data if m.role %}"
      "{% set ns.text = ns.text + m.content + '\n' %}{% set ns.seen = ns.seen + [m] %}"
      "{% if loop.last or not data[loop.index:] or ns.text[-1] != '\n' %}{{ loop.length }} {% endif %}"
      "{% endfor %}{{ ns.text|length }} {{ ns.seen|length }}";
  EXPECT_EQ(outcome(source, {.steps = 100 * kCount, .memory_bytes = size_t{500} * kCount}, messages),
            "5000 55000 5000");
}

TEST(JinjaErrors, NameTheLineAndStayOnOne) {
  EXPECT_EQ(outcome("a\n{% if true %}\n{{ who.name }}{% endif %}"), "line 3: 'who' is undefined");
  EXPECT_EQ(outcome("\n{% if 1 %}"), "line 2: expected 'endif', but found the end");
  EXPECT_EQ(outcome("\n\xFF"), "line 2: the text is not UTF-8");
  const std::string long_error = outcome("{{ raise_exception(data) }}", kSmall, repeated("é\n", 9999));
  EXPECT_LT(long_error.size(), 4100);
  EXPECT_THAT(long_error, Not(HasSubstr("\n")));
}

TEST(JinjaFuzz, DamagedTemplatesGiveTextOrAnError) {
  const std::string seed =
      "{% macro f(a, b=[1, 2.5]) -%}{{ a ~ b[-1:] }}{{ caller() if caller }}{% endmacro %}{# c #}"
      "{% for k, v in {'é': (1, 0x2)}|dictsort if v recursive %}{{ loop.cycle(k, '\\x41') }}{% else %}{% "
      "endfor %}"
      "{% set s | upper %}{{ '%-3s|{0:>4}' % 'a' }}{% endset %}{% call f(s.format(1).split('|', 1)) %}x{% "
      "endcall %}"
      "{% raw %}{{{% endraw %}{{ range(9)[::-2]|map('string')|join is not in 'ab' or 7 // 2 ** 3 }}";
  EXPECT_EQ(outcome(seed), "é['A  ', '   1'][2.5]x{{True");
  std::mt19937 random(1);
  for (int round = 0; round < 1500; ++round) {
    std::string source = seed;
    const std::string piece = seed.substr(random() % seed.size(), random() % 4);
    const size_t position = random() % source.size();
    source.replace(position, random() % 16 == 0 ? source.size() : random() % 4, piece);
    outcome(source);
  }
}

}  // namespace
}  // namespace onset::jinja
