#include "jinja/format.h"

#include <algorithm>

#include "jinja/access.h"
#include "jinja/format_spec.h"
#include "jinja/operators.h"
#include "jinja/print.h"

namespace onset::jinja {
namespace {

// Removes and returns the text before the first of `stops`.
std::string_view take_until(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

class PercentFormatter {
 public:
  PercentFormatter(Heap& heap, Value pattern, Value values)
      : heap_(heap),
        pattern_(pattern),
        values_(values),
        rest_(pattern.text()),
        unused_(values.is(Kind::kTuple) ? values.items() : copy_items(heap, {&values, 1})) {}

  Value run() {
    heap_.spend(rest_.size() / 4);
    TextBuilder out(heap_);
    out << take_until(rest_, "%");
    while (take_one_of(rest_, "%") != 0) {
      out << (take_one_of(rest_, "%") != 0 ? "%" : field().text());
      out << take_until(rest_, "%");
    }
    // Python takes whatever has items for a mapping, which need not be used.
    const bool may_be_unused =
        values_.is(Kind::kDict) || values_.is(Kind::kList) || values_.is(Kind::kUndefined);
    if (!unused_.empty() && !may_be_unused) reject("the format string has too many arguments");
    return out.finish(pattern_.flavor());
  }

 private:
  Value next() {
    if (unused_.empty()) reject("the format string has too few arguments");
    const Value value = unused_.front();
    unused_ = unused_.subspan(1);
    return value;
  }

  int64_t count() {
    if (take_one_of(rest_, "*") == 0) return std::max<int64_t>(take_count(rest_), 0);
    return std::clamp<int64_t>(next().as_int(), -INT32_MAX, INT32_MAX);
  }

  FormatSpec layout() {
    FormatSpec spec;
    spec.align = '>';
    while (const char flag = take_one_of(rest_, "-+ #0")) {
      if (flag == '-') spec.align = '<';
      if (flag == '0' && spec.align != '<') spec.align = '=';
      if (flag == '#') spec.alternate = true;
      if (flag == '+' || (flag == ' ' && spec.sign != '+')) spec.sign = flag;
    }
    spec.width = count();
    if (spec.width < 0) spec.align = '<';
    spec.width = std::abs(spec.width);
    if (take_one_of(rest_, ".") != 0) spec.precision = std::max<int64_t>(count(), 0);
    take_one_of(rest_, "hlL");
    spec.type = take_one_of(rest_, "srcdiuoxXeEfFgG");
    if (spec.type == 0) reject("the format string has a '%' with no known conversion");
    return spec;
  }

  Value field() {
    heap_.spend(4);
    Value value;
    if (take_one_of(rest_, "(") != 0) {
      const std::string_view key = take_until(rest_, ")");
      take_one_of(rest_, ")");
      value = values_.as_dict().find(heap_, Value::string(key));
      if (!value.present()) reject("the format string names '{}', which is not given", key);
    }
    FormatSpec spec = layout();
    if (!value.present()) value = next();

    if (spec.type == 's' || spec.type == 'r' || (spec.type == 'c' && value.is(Kind::kString))) {
      value = spec.type == 'r' ? to_repr(heap_, value) : to_str(heap_, value);
      if (pattern_.is_markup()) value = escape_html(heap_, value);
      spec.type = 's';
      if (spec.align == '=') spec.align = '>';
    } else if (std::string_view("diuoxX").find(spec.type) != std::string_view::npos) {
      if (spec.type == 'i' || spec.type == 'u') spec.type = 'd';
      if (spec.type == 'd' && value.is(Kind::kFloat))
        value = Value::integer(truncate_to_int(value.as_double()));
      spec.min_digits = std::max<int64_t>(std::exchange(spec.precision, -1), 0);
    }
    if (spec.align == '=') spec.fill = "0";
    return format_value(heap_, value, spec);
  }

  Heap& heap_;
  Value pattern_;
  Value values_;
  std::string_view rest_;
  Items unused_;
};

class BraceFormatter {
 public:
  BraceFormatter(Heap& heap, const Arguments& arguments) : heap_(heap), arguments_(arguments) {}

  Value expand(Value pattern) {
    const Heap::Level level(heap_);
    std::string_view rest = pattern.text();
    heap_.spend(rest.size() / 4);
    TextBuilder out(heap_);
    out << take_until(rest, "{}");
    while (const char brace = take_one_of(rest, "{}")) {
      if (take_one_of(rest, {&brace, 1}) != 0) {
        out << brace;
      } else if (brace == '}') {
        reject("the format string has a single '}}'");
      } else {
        const Value text = field(take_field(rest));
        out << (pattern.is_markup() ? escape_html(heap_, text) : text).text();
      }
      out << take_until(rest, "{}");
    }
    return out.finish(pattern.flavor());
  }

 private:
  static std::string_view take_field(std::string_view& rest) {
    int depth = 1;
    for (size_t i = 0; i < rest.size(); ++i) {
      depth += (rest[i] == '{') - (rest[i] == '}');
      if (depth > 0) continue;
      const std::string_view field = rest.substr(0, i);
      rest.remove_prefix(i + 1);
      return field;
    }
    reject("the format string has a '{{' that is never closed");
  }

  static Value as_key(std::string_view name) {
    std::string_view rest = name;
    const int64_t index = take_count(rest);
    return index >= 0 && rest.empty() ? Value::integer(index) : Value::string(name);
  }

  Value argument(std::string_view name) {
    const Value key = name.empty() ? Value::integer(next_++) : as_key(name);
    if (key.is(Kind::kInt)) {
      if (key.as_int() >= std::ssize(arguments_.positional))
        reject("the format string has too few arguments");
      return arguments_.positional[key.as_int()];
    }
    for (const Entry& entry : arguments_.named) {
      heap_.spend(1);
      if (equal(heap_, entry.key, key)) return entry.value;
    }
    reject("the format string names '{}', which is not given", name);
  }

  Value field(std::string_view text) {
    Value value = argument(take_until(text, ".[!:"));
    while (const char accessor = take_one_of(text, ".[")) {
      heap_.spend(1);
      if (accessor == '.') {
        value = get_attribute(heap_, value, take_until(text, ".[!:"));
      } else {
        value = get_item(heap_, value, as_key(take_until(text, "]")));
        take_one_of(text, "]");
      }
    }
    if (take_one_of(text, "!") != 0) {
      const char conversion = take_one_of(text, "sr");
      if (conversion == 0) reject("the format string has a '!' with no known conversion");
      value = conversion == 'r' ? to_repr(heap_, value) : to_str(heap_, value);
    }
    if (!text.empty() && take_one_of(text, ":") == 0) reject("'{}' is not a valid format", text);
    if (text.empty()) return to_str(heap_, value);
    return format_value(heap_, value,
                        parse_format_spec(expand(Value::string(text)).text(), value.is_number()));
  }

  Heap& heap_;
  const Arguments& arguments_;
  int64_t next_ = 0;
};

}  // namespace

Value percent_format(Heap& heap, Value pattern, Value values) {
  return PercentFormatter(heap, pattern, values).run();
}

Value brace_format(Heap& heap, Value pattern, const Arguments& arguments) {
  return BraceFormatter(heap, arguments).expand(pattern);
}

}  // namespace onset::jinja
