// The methods of Python's str.
#include "jinja/access.h"
#include "jinja/builtin.h"
#include "jinja/format.h"
#include "jinja/print.h"
#include "jinja/strings.h"
#include "jinja/unicode.h"

namespace onset::jinja {
namespace {

// What a safe string takes in, it escapes.
std::string_view text_to_insert(const Call& call, Value text) {
  const std::string_view plain = text.as_string();
  return call.self.is_markup() ? escape_html(call.heap, text).text() : plain;
}

Value part_of_self(const Call& call, size_t offset, size_t size = kNotFound) {
  return Value::string(call.self.text().substr(offset, size), call.self.flavor());
}

// The text between the `start` and `end` arguments.
std::string_view searched_text(const Call& call) {
  return get_slice(call.heap, call.self, call.optional(1), call.optional(2)).text();
}

template <Side kSide>
Value str_strip(const Call& call) {
  return strip_text(call.heap, call.self, kSide, call.optional(0));
}

template <Side kSide>
Value str_split(const Call& call) {
  return split_text(call.heap, call.self, kSide, call.optional(0), call.integer(1, -1));
}

template <Side kSide>
Value str_pad(const Call& call) {
  const Value fill = call.optional(1, Value::string(" "));
  if (length_of(call.heap, fill) != 1) reject("'{}' needs one character to fill with", call.builtin.name);
  return pad_text(call.heap, call.self, kSide, call.required(0).as_int(), fill.as_string());
}

template <LetterCase kCase>
Value str_change_case(const Call& call) {
  return change_case(call.heap, call.self, kCase);
}

template <LetterCase kCase>
Value str_is_in_case(const Call& call) {
  return Value::boolean(is_all_in_case(call.heap, call.self.text(), kCase));
}

template <Side kSide>
Value str_has_affix(const Call& call) {
  const std::string_view text = searched_text(call);
  const Value wanted = call.required(0);
  for (const Value choice : wanted.is(Kind::kTuple) ? wanted.items() : Items(&wanted, 1)) {
    const std::string_view affix = choice.as_string();
    call.heap.spend(1 + affix.size() / 32);
    if (kSide == Side::kLeft ? text.starts_with(affix) : text.ends_with(affix)) return Value::boolean(true);
  }
  return Value::boolean(false);
}

template <Side kSide>
Value str_remove_affix(const Call& call) {
  const size_t size = call.required(0).as_string().size();
  if (!str_has_affix<kSide>(call).truthy()) return call.self;
  return part_of_self(call, kSide == Side::kLeft ? size : 0, call.self.text().size() - size);
}

size_t find_from(Heap& heap, Side side, std::string_view text, std::string_view part) {
  return side == Side::kLeft ? find_text(heap, text, part) : find_last_text(heap, text, part);
}

template <Side kSide>
Value str_find(const Call& call) {
  const size_t offset = find_from(call.heap, kSide, searched_text(call), call.required(0).as_string());
  if (offset == kNotFound) return Value::integer(-1);
  const size_t skipped =
      call.self.text().size() - get_slice(call.heap, call.self, call.optional(1), {}).text().size();
  return Value::integer(length_of(call.heap, part_of_self(call, 0, skipped + offset)));
}

template <Side kSide>
Value str_index(const Call& call) {
  const Value index = str_find<kSide>(call);
  if (index.as_int() < 0) reject("'{}' did not find the substring", call.builtin.name);
  return index;
}

template <Side kSide>
Value str_partition(const Call& call) {
  const std::string_view separator = call.required(0).as_string();
  if (separator.empty()) reject("cannot split at an empty separator");
  size_t start = find_from(call.heap, kSide, call.self.text(), separator);
  const size_t size = start == kNotFound ? 0 : separator.size();
  if (start == kNotFound) start = kSide == Side::kLeft ? call.self.text().size() : 0;
  return make_tuple_of(call.heap, {part_of_self(call, 0, start), part_of_self(call, start, size),
                                   part_of_self(call, start + size)});
}

Value str_count(const Call& call) {
  std::string_view rest = searched_text(call);
  const std::string_view part = call.required(0).as_string();
  if (part.empty()) return Value::integer(length_of(call.heap, Value::string(rest)) + 1);
  int64_t count = 0;
  for (size_t offset = 0; (offset = find_text(call.heap, rest, part)) != kNotFound; ++count) {
    call.heap.spend(1);
    rest.remove_prefix(offset + part.size());
  }
  return Value::integer(count);
}

Value str_replace(const Call& call) {
  return replace_text(call.heap, call.self, call.required(0).as_string(),
                      text_to_insert(call, call.required(1)), call.integer(2, -1));
}

Value str_join(const Call& call) {
  const Items items = iterate(call.heap, call.required(0));
  call.heap.spend(items.size());
  TextBuilder out(call.heap);
  for (size_t i = 0; i < items.size(); ++i)
    out << (i > 0 ? call.self.text() : "") << text_to_insert(call, items[i]);
  return out.finish(call.self.flavor());
}

Value str_zfill(const Call& call) {
  const std::string_view text = call.self.text();
  const size_t sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const int64_t width = std::max<int64_t>(call.required(0).as_int(), 0) - static_cast<int64_t>(sign);
  TextBuilder out(call.heap);
  out << text.substr(0, sign)
      << pad_text(call.heap, part_of_self(call, sign), Side::kLeft, width, "0").text();
  return out.finish(call.self.flavor());
}

Value str_expand_tabs(const Call& call) {
  const int64_t tab = call.integer(0, 8);
  TextBuilder out(call.heap);
  int64_t column = 0;
  for (std::string_view rest = call.self.text(); !rest.empty();) {
    call.heap.spend(1);
    const std::string_view character = take_character(rest);
    if (character == "\t" && tab > 0) out.repeat(" ", tab - column % tab);
    if (character != "\t") out << character;
    column = character == "\t" || character == "\n" || character == "\r" ? 0 : column + 1;
  }
  return out.finish(call.self.flavor());
}

Value str_format_map(const Call& call) {
  return brace_format(call.heap, call.self, {{}, call.required(0).as_dict().entries()});
}

Value all_characters(const Call& call, bool (*matches)(int32_t), bool if_empty = false) {
  for (std::string_view rest = call.self.text(); !rest.empty();) {
    call.heap.spend(1);
    if (!matches(decode_character(take_character(rest)))) return Value::boolean(false);
  }
  return Value::boolean(call.self.truthy() || if_empty);
}

bool is_letter_or_number(int32_t code) { return is_letter(code) || is_numeric(code); }
bool is_ascii(int32_t code) { return code < 0x80; }

Value str_is_title(const Call& call) {
  const std::string_view title = change_case(call.heap, call.self, LetterCase::kTitle).text();
  const std::string_view lower = change_case(call.heap, call.self, LetterCase::kLower).text();
  return Value::boolean(title == call.self.text() && title != lower);
}

constexpr Builtin kStringMethods[] = {
    {"strip", "chars", str_strip<Side::kBoth>},
    {"lstrip", "chars", str_strip<Side::kLeft>},
    {"rstrip", "chars", str_strip<Side::kRight>},
    {"split", "sep maxsplit", str_split<Side::kLeft>},
    {"rsplit", "sep maxsplit", str_split<Side::kRight>},
    {"splitlines", "keepends",
     [](const Call& call) { return split_lines(call.heap, call.self, call.flag(0)); }},
    {"partition", "sep", str_partition<Side::kLeft>},
    {"rpartition", "sep", str_partition<Side::kRight>},
    {"startswith", "prefix start end", str_has_affix<Side::kLeft>},
    {"endswith", "suffix start end", str_has_affix<Side::kRight>},
    {"removeprefix", "prefix", str_remove_affix<Side::kLeft>},
    {"removesuffix", "suffix", str_remove_affix<Side::kRight>},
    {"find", "sub start end", str_find<Side::kLeft>},
    {"rfind", "sub start end", str_find<Side::kRight>},
    {"index", "sub start end", str_index<Side::kLeft>},
    {"rindex", "sub start end", str_index<Side::kRight>},
    {"count", "sub start end", str_count},
    {"replace", "old new count", str_replace},
    {"join", "iterable", str_join},
    {"format", "*", [](const Call& call) { return brace_format(call.heap, call.self, call.arguments); }},
    {"format_map", "mapping", str_format_map},
    {"lower", "", str_change_case<LetterCase::kLower>},
    {"upper", "", str_change_case<LetterCase::kUpper>},
    {"casefold", "", str_change_case<LetterCase::kFolded>},
    {"swapcase", "", str_change_case<LetterCase::kSwapped>},
    {"capitalize", "", str_change_case<LetterCase::kCapitalized>},
    {"title", "", str_change_case<LetterCase::kTitle>},
    {"center", "width fillchar", str_pad<Side::kBoth>},
    {"ljust", "width fillchar", str_pad<Side::kRight>},
    {"rjust", "width fillchar", str_pad<Side::kLeft>},
    {"zfill", "width", str_zfill},
    {"expandtabs", "tabsize", str_expand_tabs},
    {"islower", "", str_is_in_case<LetterCase::kLower>},
    {"isupper", "", str_is_in_case<LetterCase::kUpper>},
    {"istitle", "", str_is_title},
    {"isspace", "", [](const Call& call) { return all_characters(call, is_space); }},
    {"isalpha", "", [](const Call& call) { return all_characters(call, is_letter); }},
    {"isalnum", "", [](const Call& call) { return all_characters(call, is_letter_or_number); }},
    {"isdecimal", "", [](const Call& call) { return all_characters(call, is_decimal); }},
    {"isdigit", "", [](const Call& call) { return all_characters(call, is_digit); }},
    {"isnumeric", "", [](const Call& call) { return all_characters(call, is_numeric); }},
    {"isascii", "", [](const Call& call) { return all_characters(call, is_ascii, true); }},
    {"isprintable", "", [](const Call& call) { return all_characters(call, is_printable, true); }},
};

}  // namespace

Builtins string_methods() { return kStringMethods; }

}  // namespace onset::jinja
