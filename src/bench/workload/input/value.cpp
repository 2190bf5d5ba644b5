#include "bench/workload/input/value.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "bench/workload/build.h"
#include "bench/workload/input/text_file.h"

namespace onset::bench {
namespace {

// Writes every mark that can only group digits as an underscore, and drops a leading plus or apostrophe.
std::string with_plain_marks(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('+') || text.starts_with('\'')) text.remove_prefix(1);
  std::string plain;
  while (!text.empty()) {
    size_t mark_size = 0;
    for (const std::string_view mark : {" ", "'", "\u00A0", "\u2009", "\u202F", "\u2019"}) {
      if (text.starts_with(mark)) mark_size = mark.size();
    }
    plain += mark_size > 0 ? '_' : text.front();
    text.remove_prefix(std::max<size_t>(mark_size, 1));
  }
  return plain;
}

// Such as 1,234 or 12.500: the mark may be a decimal point, or may group thousands.
bool has_two_readings(std::string_view text) {
  if (text.size() < 5 || text.size() > 7 || text.front() == '0') return false;
  const char mark = text[text.size() - 4];
  return (mark == ',' || mark == '.') && std::count_if(text.begin(), text.end(), is_digit) + 1 == ssize(text);
}

std::optional<double> read_marked_number(std::string_view text) {
  // The last point or comma starts the fraction, unless there are several of it.
  size_t point = text.find_last_of(".,");
  if (point != std::string_view::npos && text.find(text[point]) != point) point = std::string_view::npos;
  const std::string_view whole = text.substr(0, point);
  std::string digits;
  for (size_t at = 0; at < whole.size(); ++at) {
    if (whole[at] != '_' && whole[at] != '.' && whole[at] != ',') {
      digits += whole[at];
    } else if (at == 0 || std::min(whole.find_first_of("_.,", at + 1), whole.size()) != at + 4) {
      return std::nullopt;
    }
  }
  if (point != std::string_view::npos) digits.append(".").append(text.substr(point + 1));
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(number)) {
    return std::nullopt;
  }
  return number;
}

std::optional<double> read_whole_number(std::string_view spelling, const Column& column) {
  std::string text = with_plain_marks(spelling);
  if (has_two_readings(text)) {
    if (text.ends_with(".000")) {
      fail(ErrorCode::kInvalid, "{} is {}, where the point may group thousands or not; write plain digits",
           column.label, excerpt(spelling));
    }
    text[text.size() - 4] = '_';
  }
  return read_marked_number(text);
}

}  // namespace

std::string normal_key(std::string_view key) {
  std::string normal = lower_case(trimmed(key));
  std::erase_if(normal, [](char c) { return (c & 0x80) == 0 && !is_letter(c) && !is_digit(c); });
  return normal;
}

Column::Column(const std::vector<std::string_view>& names) : label(names.front()) {
  for (const std::string_view name : names) keys.push_back(normal_key(name));
}

bool Column::matches(std::string_view key) const {
  return std::find(keys.begin(), keys.end(), key) != keys.end();
}

const Value* Value::find(const Column& column) const {
  if (kind != Kind::kObject) return nullptr;
  for (const std::string& wanted : column.keys) {
    const Value* found = nullptr;
    for (const Value& member : items) {
      if (member.key != wanted || member.kind == Kind::kNull) continue;
      if (found != nullptr && (found->text != member.text || !member.items.empty())) {
        fail(ErrorCode::kInvalid, "two fields are named {}; remove or rename one", excerpt(wanted));
      }
      found = &member;
    }
    if (found != nullptr) return found->kind == Kind::kText && trimmed(found->text).empty() ? nullptr : found;
  }
  return nullptr;
}

const Value& Value::at(const Column& column) const {
  if (const Value* member = find(column)) return *member;
  if (names(column))
    fail(ErrorCode::kInvalid, "{} has no value; fill it in, or remove the record", column.label);
  std::string present;
  for (const Value& member : items) {
    if (!member.name.empty()) present += (present.empty() ? "" : ", ") + member.name;
  }
  fail(ErrorCode::kInvalid, "{} is missing{}; add it, or check --dataset-name", column.label,
       present.empty() ? "" : fmt::format(" (the fields are {})", excerpt(present)));
}

bool Value::names(const Column& column) const {
  return std::any_of(items.begin(), items.end(),
                     [&](const Value& member) { return column.matches(member.key); });
}

std::optional<double> as_number(const Value& value) {
  if (value.kind == Value::Kind::kNumber) return value.number;
  const std::string text = with_plain_marks(value.text);
  if (has_two_readings(text) && text.find(',') != std::string::npos) {
    fail(ErrorCode::kInvalid, "the comma in {} may group thousands or start a fraction; write 1234 or 1.234",
         excerpt(value.text));
  }
  return read_marked_number(text);
}

int as_token_count(const Value& value, const Column& column) {
  const std::optional<double> count =
      value.kind == Value::Kind::kNumber ? value.number : read_whole_number(value.text, column);
  if (!count || *count < 0 || *count > kMaxLengthTokens || *count != std::floor(*count)) {
    fail(ErrorCode::kInvalid, "{} is {}; write a whole number of tokens, at most {}", column.label,
         value.items.empty() ? excerpt(value.text) : "a list or an object", kMaxLengthTokens);
  }
  return static_cast<int>(*count);
}

}  // namespace onset::bench
