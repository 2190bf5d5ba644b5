#include "jinja/format_spec.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdio>

#include "jinja/access.h"
#include "jinja/print.h"
#include "jinja/unicode.h"

namespace onset::jinja {
namespace {

constexpr int64_t kMaxPrecision = 1000;

bool is_one_of(char letter, std::string_view choices) { return choices.find(letter) != choices.npos; }

Value align_field(Heap& heap, std::string_view prefix, std::string_view body, const FormatSpec& spec,
                  char natural) {
  const char align = spec.align != 0 ? spec.align : natural;
  const int64_t missing = spec.width - static_cast<int64_t>(prefix.size() + count_characters(body));
  const int64_t before = align == '>' ? missing : align == '^' ? missing / 2 : 0;
  TextBuilder out(heap);
  out.repeat(spec.fill, before);
  (out << prefix).repeat(spec.fill, align == '=' ? missing : 0);
  (out << body).repeat(spec.fill, align == '=' ? 0 : missing - before);
  return out.finish();
}

std::string float_digits(double magnitude, const FormatSpec& spec) {
  if (spec.type == 0 && spec.precision < 0) return float_repr(magnitude);
  const int precision = spec.precision < 0 ? 6 : static_cast<int>(spec.precision);
  if (spec.type == '%') return fmt::format("{:.{}f}%", magnitude * 100, precision);

  const int style = std::tolower(spec.type);
  std::string digits = style == 'f'   ? fmt::format("{:.{}f}", magnitude, precision)
                       : style == 'e' ? fmt::format("{:.{}e}", magnitude, precision)
                                      : fmt::format("{:.{}g}", magnitude, std::max(precision, 1));
  if (spec.type == 0 && digits.find_first_of(".en") == std::string::npos) {
    // With no type a whole number ends in ".0", and takes an exponent if that digit is one too many.
    if (std::ssize(digits) < precision) return digits + ".0";
    const size_t exponent = digits.size() - 1;
    digits.erase(std::max<size_t>(digits.find_last_not_of('0') + 1, 1));
    if (digits.size() > 1) digits.insert(1, ".");
    return fmt::format("{}e+{:02}", digits, exponent);
  }
  return digits;
}

std::string integer_digits(uint64_t magnitude, const FormatSpec& spec) {
  switch (spec.type) {
    case 'b': return fmt::format("{:0{}b}", magnitude, spec.min_digits);
    case 'o': return fmt::format("{:0{}o}", magnitude, spec.min_digits);
    case 'x':
    case 'X': return fmt::format("{:0{}x}", magnitude, spec.min_digits);
    default: return fmt::format("{:0{}}", magnitude, spec.min_digits);
  }
}

Value format_number(Heap& heap, Value value, const FormatSpec& spec) {
  if (std::max(spec.precision, spec.min_digits) > kMaxPrecision) {
    reject("a format's precision is above the limit of {}", kMaxPrecision);
  }
  const double number = value.as_double();
  const bool negative = std::signbit(number) && !std::isnan(number);
  const bool in_base = is_one_of(spec.type, "boxX");
  std::string prefix = negative ? "-" : spec.sign == '-' ? "" : std::string(1, spec.sign);
  std::string digits;
  if (value.is_integral() && (in_base || spec.type == 0 || is_one_of(spec.type, "dn"))) {
    if (spec.precision >= 0) reject("an integer's format cannot have a precision");
    const auto bits = static_cast<uint64_t>(value.bits());
    digits = integer_digits(negative ? -bits : bits, spec);
    if (in_base && spec.alternate) prefix += {'0', spec.type};
  } else if (spec.type == 0 || is_one_of(spec.type, "eEfFgGn%")) {
    digits = float_digits(std::fabs(number), spec);
  } else {
    reject("format '{}' does not suit a value of type '{}'", spec.type, value.type_name());
  }
  heap.spend(digits.size());
  if (std::isupper(spec.type) != 0) {
    for (char& letter : digits) letter = static_cast<char>(std::toupper(letter));
  }
  if (spec.grouping != 0) {
    const size_t group = in_base ? 4 : 3;
    size_t end = in_base ? digits.size() : std::min(digits.find_first_not_of("0123456789"), digits.size());
    for (; end > group; end -= group) digits.insert(end - group, 1, spec.grouping);
  }
  return align_field(heap, prefix, digits, spec, '>');
}

}  // namespace

char take_one_of(std::string_view& text, std::string_view choices) {
  if (text.empty() || !is_one_of(text[0], choices)) return 0;
  const char taken = text[0];
  text.remove_prefix(1);
  return taken;
}

int64_t take_count(std::string_view& text) {
  int64_t count = -1;
  while (const char digit = take_one_of(text, "0123456789")) {
    count = std::max<int64_t>(count, 0) * 10 + (digit - '0');
    if (count > INT32_MAX) reject("a number in a format string is too large");
  }
  return count;
}

FormatSpec parse_format_spec(std::string_view text, bool for_number) {
  FormatSpec spec;
  if (text.empty()) return spec;
  std::string_view rest = text;
  const std::string_view first = take_character(rest);
  spec.align = take_one_of(rest, "<>^=");
  const bool has_fill = spec.align != 0;
  if (has_fill) {
    spec.fill = first;
  } else {
    rest = text;
    spec.align = take_one_of(rest, "<>^=");
  }
  if (const char sign = take_one_of(rest, "+- ")) spec.sign = sign;
  spec.alternate = take_one_of(rest, "#") != 0;
  if (take_one_of(rest, "0") != 0 && !has_fill) {
    spec.fill = "0";
    if (spec.align == 0 && for_number) spec.align = '=';
  }
  spec.width = std::max<int64_t>(take_count(rest), 0);
  spec.grouping = take_one_of(rest, ",_");
  if (take_one_of(rest, ".") != 0) spec.precision = take_count(rest);
  spec.type = take_one_of(rest, "bcdeEfFgGnosxX%");
  if (!rest.empty()) reject("'{}' is not a valid format", text);
  return spec;
}

Value format_value(Heap& heap, Value value, const FormatSpec& spec) {
  if (spec.type == 'c') {
    if (value.as_int() < 0 || value.as_int() > 0x10FFFF) reject("{} is not a character", value.as_int());
    return align_field(heap, "", encode_character(static_cast<int32_t>(value.as_int())), spec, '>');
  }
  if (value.is_number() || (spec.type != 0 && spec.type != 's')) return format_number(heap, value, spec);
  if (!value.is(Kind::kString)) value.mismatch("a string or number to format");
  if (spec.precision >= 0) value = get_slice(heap, value, {}, Value::integer(spec.precision));
  return align_field(heap, "", value.text(), spec, '<');
}

}  // namespace onset::jinja
