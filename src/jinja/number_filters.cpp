// Filters that read, round and describe numbers.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>

#include "jinja/builtin.h"
#include "jinja/operators.h"
#include "jinja/strings.h"

namespace onset::jinja {
namespace {

// Without what Python allows and from_chars does not: outer space, a plus, and underscores between digits.
std::string bare_number(Heap& heap, Value string) {
  std::string_view text = strip_text(heap, string, Side::kBoth, {}).text();
  heap.spend(text.size() / 4);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto is_digit_at = [&](size_t i) {
    return i < text.size() && std::isxdigit(static_cast<unsigned char>(text[i])) != 0;
  };
  std::string bare;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '_' || !is_digit_at(i - 1) || !is_digit_at(i + 1)) bare += text[i];
  }
  return bare;
}

std::optional<int64_t> read_integer(std::string text, int64_t base) {
  const size_t start = text.starts_with('-') ? 1 : 0;
  if (text.size() > start + 2 && text[start] == '0') {
    const int letter = std::tolower(static_cast<unsigned char>(text[start + 1]));
    const int named = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : -1;
    if (named > 0 && (base == named || base == 0)) {
      base = named;
      text.erase(start, 2);
    }
  }
  if (base < 2 || base > 36) return {};
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value, static_cast<int>(base));
  return result.ec == std::errc() && result.ptr == end ? std::optional(value) : std::nullopt;
}

std::optional<double> read_float(Heap& heap, Value value) {
  value.require_defined();
  if (value.is_number()) return value.as_double();
  if (!value.is(Kind::kString)) return {};
  const std::string text = bare_number(heap, value);
  double number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  if (text.empty() || result.ptr != text.data() + text.size()) return {};
  return result.ec == std::errc() ? number : std::strtod(text.c_str(), nullptr);
}

Value filter_int(const Call& call) {
  if (call.self.is_integral()) return Value::integer(call.self.bits(), call.self.flavor());
  if (call.self.is(Kind::kString)) {
    const std::optional<int64_t> exact = read_integer(bare_number(call.heap, call.self), call.integer(1, 10));
    if (exact) return Value::integer(*exact);
  }
  const std::optional<double> number = read_float(call.heap, call.self);
  if (number && std::isfinite(*number)) return Value::integer(truncate_to_int(*number));
  return call.optional(0, Value::integer(0));
}

Value filter_float(const Call& call) {
  const std::optional<double> number = read_float(call.heap, call.self);
  return number ? Value::real(*number) : call.optional(0, Value::real(0));
}

Value filter_abs(const Call& call) {
  if (std::signbit(call.self.as_double())) return negate(call.self);
  return call.self.is(Kind::kBool) ? Value::integer(call.self.bits()) : call.self;
}

Value filter_round(const Call& call) {
  constexpr int64_t kMaxUsefulDigits = 308;
  const int64_t digits = std::clamp(call.integer(0, 0), -kMaxUsefulDigits, kMaxUsefulDigits);
  const std::string_view method = call.optional(1, Value::string("common")).as_string();
  const double number = call.self.as_double();
  const double scale = std::pow(10.0, digits);
  if (method == "ceil" || method == "floor") {
    // Python goes through an integer here, so there is no negative zero.
    return Value::real(((method == "ceil" ? std::ceil(number * scale) : std::floor(number * scale)) + 0.0) /
                       scale);
  }
  if (method != "common") reject("'round' takes the method common, ceil or floor");
  if (digits < 0) {
    const double unit = std::pow(10.0, -digits);
    const double rounded = std::nearbyint(number / unit) * unit;
    return call.self.is_integral() ? Value::integer(truncate_to_int(rounded)) : Value::real(rounded);
  }
  if (call.self.is_integral()) return Value::integer(call.self.as_int());
  // Printing rounds the exact binary value, as Python does. Scaling would round twice.
  call.heap.spend(digits);
  return Value::real(std::strtod(fmt::format("{:.{}f}", number, digits).c_str(), nullptr));
}

Value filter_filesizeformat(const Call& call) {
  const std::optional<double> bytes = read_float(call.heap, call.self);
  if (!bytes) call.self.mismatch("a number");
  const bool binary = call.flag(0);
  const double base = binary ? 1024 : 1000;
  if (*bytes == 1) return Value::string("1 Byte");
  if (*bytes < base) return copy_string(call.heap, fmt::format("{} Bytes", truncate_to_int(*bytes)));
  const std::string_view prefixes = binary ? "KMGTPEZY" : "kMGTPEZY";
  size_t index = 0;
  while (index + 1 < prefixes.size() && *bytes >= std::pow(base, index + 2)) ++index;
  const double size = *bytes / std::pow(base, index + 1);
  return copy_string(call.heap, fmt::format("{:.1f} {}{}B", size, prefixes[index], binary ? "i" : ""));
}

constexpr Builtin kNumberFilters[] = {
    {"int", "default base", filter_int},
    {"float", "default", filter_float},
    {"abs", "", filter_abs},
    {"round", "precision method", filter_round},
    {"filesizeformat", "binary", filter_filesizeformat},
};

}  // namespace

Builtins number_filters() { return kNumberFilters; }

}  // namespace onset::jinja
