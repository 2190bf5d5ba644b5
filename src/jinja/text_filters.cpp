// Filters that give text.
#include <cctype>

#include "jinja/access.h"
#include "jinja/builtin.h"
#include "jinja/format.h"
#include "jinja/json_values.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/strings.h"
#include "jinja/unicode.h"
#include "jinja/word_wrap.h"

namespace onset::jinja {
namespace {

Value input_text(const Call& call) { return to_str(call.heap, call.self); }
Value unmarked_input(const Call& call) { return Value::string(input_text(call).text()); }

// An indent is a string, or a number of spaces.
std::string_view indent_text(Heap& heap, Value indent) {
  if (indent.is(Kind::kString)) return indent.text();
  return apply_operator(heap, Operator::kMultiply, Value::string(" "), indent).text();
}

template <LetterCase kCase>
Value filter_change_case(const Call& call) {
  return change_case(call.heap, input_text(call), kCase);
}

// Jinja has its own idea of a word, so this differs from str.title().
Value filter_title(const Call& call) {
  TextBuilder out(call.heap);
  bool starts_word = true;
  for (std::string_view rest = input_text(call).text(); !rest.empty();) {
    call.heap.spend(1);
    const std::string_view character = take_character(rest);
    const int32_t code = decode_character(character);
    out << (starts_word ? to_upper(code) : to_lower(code));
    starts_word = is_space(code) || character.find_first_of("-({[<") == 0;
  }
  return out.finish();
}

Value filter_trim(const Call& call) {
  return strip_text(call.heap, input_text(call), Side::kBoth, call.optional(0));
}

Value filter_center(const Call& call) {
  return pad_text(call.heap, input_text(call), Side::kBoth, call.integer(0, 80), " ");
}

Value filter_replace(const Call& call) {
  return replace_text(call.heap, unmarked_input(call), to_str(call.heap, call.required(0)).text(),
                      to_str(call.heap, call.required(1)).text(), call.given(2) ? call.integer(2, -1) : -1);
}

Value filter_indent(const Call& call) {
  const std::string_view indent = indent_text(call.heap, call.optional(0, Value::integer(4)));
  const Value text = (TextBuilder(call.heap) << call.self.as_string() << '\n').finish();
  const Items lines = split_lines(call.heap, text, false).items();
  TextBuilder out(call.heap);
  out << (call.flag(1) ? indent : "") << lines.front().text();
  for (const Value line : lines.subspan(1))
    out << '\n' << (line.truthy() || call.flag(2) ? indent : "") << line.text();
  return out.finish(call.self.flavor());
}

Value filter_truncate(const Call& call) {
  const int64_t length = call.integer(0, 255);
  const Value end = call.optional(2, Value::string("..."));
  const int64_t leeway = call.given(3) ? call.integer(3, 0) : 5;
  const auto end_length = static_cast<int64_t>(length_of(call.heap, end));
  if (length < end_length || leeway < 0)
    reject("'truncate' needs room for its ending, and a leeway of 0 or more");
  if (static_cast<int64_t>(length_of(call.heap, call.self)) - leeway <= length) return call.self;
  Value kept = get_slice(call.heap, call.self, {}, Value::integer(length - end_length));
  if (!call.flag(1))
    kept = Value::string(kept.as_string().substr(0, kept.as_string().rfind(' ')), kept.flavor());
  return apply_operator(call.heap, Operator::kAdd, kept, end);
}

Value filter_wordwrap(const Call& call) {
  const WrapStyle style{.width = call.integer(0, 79),
                        .break_long_words = call.optional(1, Value::boolean(true)).truthy(),
                        .break_on_hyphens = call.optional(3, Value::boolean(true)).truthy(),
                        .line_end = call.given(2) ? call.required(2).as_string() : "\n"};
  return wrap_words(call.heap, Value::string(call.self.as_string()), style);
}

Value filter_format(const Call& call) {
  const Arguments& arguments = call.arguments;
  if (arguments.named.empty())
    return percent_format(call.heap, input_text(call), Value::tuple(arguments.positional));
  if (!arguments.positional.empty()) reject("'format' takes arguments by position or by name, not both");
  return percent_format(call.heap, input_text(call), Value::dict(Dict::make(call.heap, arguments.named)));
}

Value filter_wordcount(const Call& call) {
  int64_t count = 0;
  bool in_word = false;
  for (std::string_view rest = input_text(call).text(); !rest.empty();) {
    call.heap.spend(1);
    const int32_t code = decode_character(take_character(rest));
    const bool was_in_word = std::exchange(in_word, is_letter(code) || is_numeric(code) || code == '_');
    count += in_word && !was_in_word;
  }
  return Value::integer(count);
}

// The one from `transformers`: plain json.dumps, with no escaping for HTML.
Value filter_tojson(const Call& call) {
  JsonStyle style;
  style.ensure_ascii = call.flag(0);
  style.sort_keys = call.flag(3);
  if (call.given(1)) {
    style.indent = indent_text(call.heap, call.required(1));
    style.item_separator = ",";
  }
  if (call.given(2)) {
    const Items separators = iterate(call.heap, call.required(2));
    if (separators.size() != 2) reject("'tojson' needs two separators");
    style.item_separator = separators[0].as_string();
    style.key_separator = separators[1].as_string();
  }
  return to_json_text(call.heap, call.self, style);
}

void write_url_part(TextBuilder& out, Value part, bool in_query) {
  for (const char byte : to_str(out.heap(), part).text()) {
    out.heap().spend(1);
    const std::string_view kept = in_query ? "_.-~" : "_.-~/";
    const auto code = static_cast<unsigned char>(byte);
    if ((code < 0x80 && std::isalnum(code) != 0) || kept.find(byte) != kNotFound) {
      out << byte;
    } else {
      out << (in_query && byte == ' ' ? "+" : fmt::format("%{:02X}", code));
    }
  }
}

Value filter_urlencode(const Call& call) {
  TextBuilder out(call.heap);
  if (call.self.is(Kind::kString) || !is_iterable(call.self)) {
    write_url_part(out, call.self, false);
    return out.finish();
  }
  const Items pairs =
      call.self.is(Kind::kDict) ? pairs_of(call.heap, call.self.as_dict()) : iterate(call.heap, call.self);
  for (size_t i = 0; i < pairs.size(); ++i) {
    call.heap.spend(1);
    const Items pair = iterate(call.heap, pairs[i]);
    if (pair.size() != 2) reject("'urlencode' needs pairs of a key and a value");
    write_url_part(out << (i > 0 ? "&" : ""), pair[0], true);
    write_url_part(out << '=', pair[1], true);
  }
  return out.finish();
}

Value filter_xmlattr(const Call& call) {
  TextBuilder out(call.heap);
  bool needs_space = call.optional(0, Value::boolean(true)).truthy();
  for (const Entry& entry : call.self.as_dict().entries()) {
    call.heap.spend(1);
    if (entry.value.is(Kind::kNone) || entry.value.is(Kind::kUndefined)) continue;
    if (entry.key.as_string().find_first_of(" \t\n\r\f\v/>=") != kNotFound) {
      reject("'{}' is not a valid attribute name", entry.key.text());
    }
    out << (std::exchange(needs_space, true) ? " " : "") << escape_html(call.heap, entry.key).text();
    out << "=\"" << escape_html(call.heap, entry.value).text() << '"';
  }
  return out.finish();
}

Value filter_escape(const Call& call) { return escape_html(call.heap, call.self); }

Value filter_default(const Call& call) {
  const bool replaced = call.self.is(Kind::kUndefined) || (call.flag(1) && !call.self.truthy());
  return replaced ? call.optional(0, Value::string("")) : call.self;
}

constexpr Builtin kTextFilters[] = {
    {"string", "", input_text},
    {"default", "default_value boolean", filter_default},
    {"d", "default_value boolean", filter_default},
    {"trim", "chars", filter_trim},
    {"tojson", "ensure_ascii indent separators sort_keys", filter_tojson},
    {"replace", "old new count", filter_replace},
    {"lower", "", filter_change_case<LetterCase::kLower>},
    {"upper", "", filter_change_case<LetterCase::kUpper>},
    {"capitalize", "", filter_change_case<LetterCase::kCapitalized>},
    {"title", "", filter_title},
    {"center", "width", filter_center},
    {"indent", "width first blank", filter_indent},
    {"truncate", "length killwords end leeway", filter_truncate},
    {"format", "*", filter_format},
    {"wordwrap", "width break_long_words wrapstring break_on_hyphens", filter_wordwrap},
    {"wordcount", "", filter_wordcount},
    {"safe", "", [](const Call& call) { return Value::string(input_text(call).text(), Flavor::kMarkup); }},
    {"escape", "", filter_escape},
    {"e", "", filter_escape},
    {"forceescape", "", [](const Call& call) { return escape_html(call.heap, unmarked_input(call)); }},
    {"urlencode", "", filter_urlencode},
    {"xmlattr", "autospace", filter_xmlattr},
};

}  // namespace

Builtins text_filters() { return kTextFilters; }

}  // namespace onset::jinja
