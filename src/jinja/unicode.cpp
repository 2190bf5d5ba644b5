#include "jinja/unicode.h"

#include <utf8proc.h>

#include <array>
#include <cstring>

namespace onset::jinja {
namespace {

bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

bool in_categories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

// utf8proc maps one character to one. Where Unicode gives several, they are those of the case folding.
std::u32string fold_character(int32_t code) {
  std::array<int32_t, 4> folded{};
  const auto count = utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  return {folded.begin(), folded.begin() + std::max<utf8proc_ssize_t>(count, 0)};
}

}  // namespace

std::string_view take_character(std::string_view& text) {
  size_t size = 1;
  while (size < text.size() && continues_character(text[size])) ++size;
  const std::string_view character = text.substr(0, size);
  text.remove_prefix(size);
  return character;
}

std::string_view take_last_character(std::string_view& text) {
  size_t start = text.size() - 1;
  while (start > 0 && continues_character(text[start])) --start;
  const std::string_view character = text.substr(start);
  text.remove_suffix(character.size());
  return character;
}

size_t count_characters(std::string_view text) {
  if (text.empty()) return 0;
  size_t continuations = 0;
  size_t i = 1;
  for (; i + 8 <= text.size(); i += 8) {
    constexpr uint64_t kLowBits = 0x0101010101010101;
    uint64_t word = 0;
    std::memcpy(&word, text.data() + i, 8);
    continuations += ((word >> 7) & ~(word >> 6) & kLowBits) * kLowBits >> 56;
  }
  for (; i < text.size(); ++i) continuations += continues_character(text[i]);
  return text.size() - continuations;
}

size_t valid_utf8_size(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  size_t size = 0;
  for (int32_t code = 0; size < text.size();) {
    const auto used =
        utf8proc_iterate(bytes + size, static_cast<utf8proc_ssize_t>(text.size() - size), &code);
    if (used <= 0) break;
    size += used;
  }
  return size;
}

int32_t decode_character(std::string_view character) {
  if (character.size() == 1 && (character[0] & 0x80) == 0) return character[0];
  int32_t code = 0;
  const auto used = utf8proc_iterate(reinterpret_cast<const uint8_t*>(character.data()),
                                     static_cast<utf8proc_ssize_t>(character.size()), &code);
  return used > 0 ? code : 0xFFFD;
}

std::string encode_character(int32_t code) {
  std::array<uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(utf8proc_codepoint_valid(code) ? code : 0xFFFD, bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

bool is_space(int32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool is_printable(int32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_letter(int32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }
bool is_decimal(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }
bool is_numeric(int32_t code) { return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO); }

bool is_digit(int32_t code) {
  const int form = utf8proc_get_property(code)->decomp_type;
  const bool raised_or_lowered = form == UTF8PROC_DECOMP_TYPE_SUPER || form == UTF8PROC_DECOMP_TYPE_SUB;
  return is_decimal(code) || (is_numeric(code) && raised_or_lowered);
}

bool is_upper(int32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LU || utf8proc_isupper(code) != 0;
}

bool is_lower(int32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LL || utf8proc_islower(code) != 0;
}

bool is_cased(int32_t code) {
  return is_lower(code) || is_upper(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_LT;
}

std::string to_upper(int32_t code) {
  if (code < 0x80) return {static_cast<char>(code >= 'a' && code <= 'z' ? code - 32 : code)};
  const std::u32string folded = fold_character(code);
  if (folded.size() < 2 || is_upper(code)) return encode_character(utf8proc_toupper(code));
  std::string upper;
  for (const char32_t part : folded) upper += encode_character(utf8proc_toupper(static_cast<int32_t>(part)));
  return upper;
}

std::string to_lower(int32_t code) {
  if (code < 0x80) return {static_cast<char>(code >= 'A' && code <= 'Z' ? code + 32 : code)};
  constexpr int32_t kDottedCapitalI = 0x130;
  return code == kDottedCapitalI ? to_folded(code) : encode_character(utf8proc_tolower(code));
}

std::string to_title(int32_t code) {
  const std::u32string folded = fold_character(code);
  if (folded.size() < 2 || !is_lower(code)) return encode_character(utf8proc_totitle(code));
  std::string title = to_upper(static_cast<int32_t>(folded[0]));
  for (const char32_t part : folded.substr(1)) title += encode_character(static_cast<int32_t>(part));
  return title;
}

std::string to_folded(int32_t code) {
  std::string folded;
  for (const char32_t part : fold_character(code)) folded += encode_character(static_cast<int32_t>(part));
  return folded;
}

std::string_view skip_leading_space(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(decode_character(take_character(rest)));) {
    text = rest;
  }
  return text;
}

std::string_view skip_trailing_space(std::string_view text) {
  for (std::string_view rest = text;
       !rest.empty() && is_space(decode_character(take_last_character(rest)));) {
    text = rest;
  }
  return text;
}

}  // namespace onset::jinja
