#include "jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "jinja/unicode.h"

namespace onset::jinja {
namespace {

std::string_view take_from(std::string_view& text, Side side) {
  return side == Side::kLeft ? take_character(text) : take_last_character(text);
}

// Removes the characters at one end that match, and returns them.
template <class Predicate>
std::string_view take_while(Heap& heap, std::string_view& text, Side side, Predicate matches) {
  const std::string_view whole = text;
  for (std::string_view rest = text; !rest.empty() && matches(take_from(rest, side)); text = rest) {
    heap.spend(1);
  }
  return side == Side::kLeft ? whole.substr(0, whole.size() - text.size()) : whole.substr(text.size());
}

bool is_blank(std::string_view character) { return is_space(decode_character(character)); }
bool is_not_blank(std::string_view character) { return !is_blank(character); }

std::string in_case(int32_t code, LetterCase wanted, bool first, bool after_cased, bool before_cased) {
  if (wanted == LetterCase::kFolded) return to_folded(code);
  if (wanted == LetterCase::kUpper || (wanted == LetterCase::kSwapped && is_lower(code)))
    return to_upper(code);
  if (wanted == LetterCase::kCapitalized ? first : wanted == LetterCase::kTitle && !after_cased) {
    return to_title(code);
  }
  constexpr int32_t kCapitalSigma = 0x3A3;
  return code == kCapitalSigma && after_cased && !before_cased ? "ς" : to_lower(code);
}

}  // namespace

size_t find_text(Heap& heap, std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (part.size() > text.size()) return kNotFound;
  // Unlike string_view::find, memmem is linear whatever the text.
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  const size_t offset = found != nullptr ? static_cast<const char*>(found) - text.data() : kNotFound;
  heap.spend_bytes(std::min(offset, text.size()) + part.size());
  return offset;
}

size_t find_last_text(Heap& heap, std::string_view text, std::string_view part) {
  if (part.empty()) return text.size();
  for (size_t end = text.size(); end >= part.size(); --end) {
    heap.spend(end % 16 == 0);
    if (text[end - 1] != part.back()) continue;
    heap.spend(1 + part.size() / 32);
    if (text.substr(0, end).ends_with(part)) return end - part.size();
  }
  return kNotFound;
}

Value strip_text(Heap& heap, Value text, Side side, Value characters) {
  const bool strips_space = !characters.present() || characters.is(Kind::kNone);
  const std::string_view set = strips_space ? "" : characters.as_string();
  const auto matches = [&](std::string_view character) {
    return strips_space ? is_blank(character) : find_text(heap, set, character) != kNotFound;
  };
  std::string_view rest = text.text();
  if (side != Side::kRight) take_while(heap, rest, Side::kLeft, matches);
  if (side != Side::kLeft) take_while(heap, rest, Side::kRight, matches);
  return Value::string(rest, text.flavor());
}

Value pad_text(Heap& heap, Value text, Side side, int64_t width, std::string_view fill) {
  const auto length = static_cast<int64_t>(length_of(heap, text));
  if (width <= length) return text;
  const int64_t missing = width - length;
  int64_t before = side == Side::kLeft ? missing : 0;
  if (side == Side::kBoth) before = missing / 2 + (missing & width & 1);
  TextBuilder out(heap);
  out.repeat(fill, before);
  (out << text.text()).repeat(fill, missing - before);
  return out.finish(text.flavor());
}

Value change_case(Heap& heap, Value text, LetterCase wanted) {
  heap.spend(text.text().size());
  TextBuilder out(heap);
  bool after_cased = false;
  for (std::string_view rest = text.text(); !rest.empty();) {
    const bool first = rest.size() == text.text().size();
    const int32_t code = decode_character(take_character(rest));
    const bool before_cased = code >= 0x80 && !rest.empty() && is_cased(decode_character(rest));
    out << in_case(code, wanted, first, after_cased, before_cased);
    after_cased = is_cased(code);
  }
  return out.finish(text.flavor());
}

Value replace_text(Heap& heap, Value text, std::string_view from, std::string_view to, int64_t limit) {
  TextBuilder out(heap);
  std::string_view rest = text.text();
  int64_t count = 0;
  for (; count != limit; ++count) {
    heap.spend(1);
    const size_t offset = find_text(heap, rest, from);
    if (offset == kNotFound) break;
    out << rest.substr(0, offset) << to;
    rest.remove_prefix(offset + from.size());
    if (from.empty()) {
      if (rest.empty()) return out.finish(text.flavor());
      out << take_character(rest);
    }
  }
  return count == 0 ? text : (out << rest).finish(text.flavor());
}

Value split_text(Heap& heap, Value text, Side side, Value separator, int64_t limit) {
  ListBuilder parts(heap);
  const auto add = [&](std::string_view part) { parts.add(Value::string(part, text.flavor())); };
  std::string_view rest = text.text();
  if (!separator.present() || separator.is(Kind::kNone)) {
    take_while(heap, rest, side, is_blank);
    for (int64_t count = 0; count != limit && !rest.empty(); ++count) {
      add(take_while(heap, rest, side, is_not_blank));
      take_while(heap, rest, side, is_blank);
    }
    if (!rest.empty()) add(rest);
  } else {
    const std::string_view mark = separator.as_string();
    if (mark.empty()) reject("cannot split at an empty separator");
    for (int64_t count = 0; count != limit; ++count) {
      const size_t offset =
          side == Side::kLeft ? find_text(heap, rest, mark) : find_last_text(heap, rest, mark);
      if (offset == kNotFound) break;
      const std::string_view before = rest.substr(0, offset);
      const std::string_view after = rest.substr(offset + mark.size());
      add(side == Side::kLeft ? before : after);
      rest = side == Side::kLeft ? after : before;
    }
    add(rest);
  }
  if (side == Side::kRight) std::reverse(parts.items().begin(), parts.items().end());
  return parts.list();
}

Value split_lines(Heap& heap, Value text, bool keep_ends) {
  ListBuilder lines(heap);
  const auto within_line = [](std::string_view character) {
    return !is_line_break(decode_character(character));
  };
  for (std::string_view rest = text.text(); !rest.empty();) {
    const std::string_view start = rest;
    const std::string_view line = take_while(heap, rest, Side::kLeft, within_line);
    if (rest.starts_with("\r\n")) rest.remove_prefix(1);
    if (!rest.empty()) take_character(rest);
    lines.add(Value::string(keep_ends ? start.substr(0, start.size() - rest.size()) : line, text.flavor()));
  }
  return lines.list();
}

bool is_all_in_case(Heap& heap, std::string_view text, LetterCase wanted) {
  bool any = false;
  while (!text.empty()) {
    heap.spend(1);
    const int32_t code = decode_character(take_character(text));
    if (!is_cased(code)) continue;
    if (!(wanted == LetterCase::kUpper ? is_upper(code) : is_lower(code))) return false;
    any = true;
  }
  return any;
}

}  // namespace onset::jinja
