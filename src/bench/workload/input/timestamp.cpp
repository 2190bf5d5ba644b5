#include "bench/workload/input/timestamp.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>

#include "base/error.h"
#include "bench/workload/input/text_file.h"

namespace onset::bench {
namespace {

// Each take_ function removes what it reads from the front of `text`.
bool take_word(std::string_view& text, std::string_view word) {
  const std::string_view rest = trimmed(text);
  if (!rest.starts_with(word)) return false;
  text = rest.substr(word.size());
  return true;
}

std::string_view take_run(std::string_view& text, bool (*belongs)(char),
                          size_t most = std::string_view::npos) {
  size_t size = 0;
  while (size < std::min(text.size(), most) && belongs(text[size])) ++size;
  const std::string_view run = text.substr(0, size);
  text.remove_prefix(size);
  return run;
}

// -1 if there are no digits.
int take_int(std::string_view& text, size_t most_digits) {
  const std::string_view digits = take_run(text, is_digit, most_digits);
  int value = -1;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

std::optional<int> take_zone_seconds(std::string_view& text) {
  const bool named = take_word(text, "z") || take_word(text, "utc") || take_word(text, "gmt");
  std::string_view rest = text;
  const int sign = take_word(rest, "+") ? 1 : take_word(rest, "-") ? -1 : 0;
  const int hours = take_int(rest, 2);
  take_word(rest, ":");
  const int minutes = std::max(take_int(rest, 2), 0);
  if (sign == 0 || hours < 0 || hours > 23 || minutes > 59) return named ? std::optional(0) : std::nullopt;
  text = rest;
  return sign * (hours * 3600 + minutes * 60);
}

// Seconds since midnight, from the likes of 18:15, 18:15:46.68 and 6:15:46 pm.
std::optional<int> take_clock_seconds(std::string_view& text, double& fraction_s) {
  int hour = take_int(text, 2);
  if (!take_word(text, ":")) return std::nullopt;
  const int minute = take_int(text, 2);
  int second = 0;
  if (take_word(text, ":")) {
    second = take_int(text, 2);
    if (take_word(text, ".") || take_word(text, ",")) {
      const std::string fraction = "0." + std::string(take_run(text, is_digit));
      std::from_chars(fraction.data(), fraction.data() + fraction.size(), fraction_s);
    }
  }
  const bool afternoon = take_word(text, "pm") || take_word(text, "p.m.");
  if (afternoon || take_word(text, "am") || take_word(text, "a.m.")) {
    if (hour < 1 || hour > 12) return std::nullopt;
    hour = hour % 12 + (afternoon ? 12 : 0);
  }
  if (hour < 0 || hour > 23 || minute < 0 || minute > 59 || second < 0 || second > 60) return std::nullopt;
  return hour * 3600 + minute * 60 + second;
}

struct DateParts {
  std::vector<int> numbers;
  int named_month = 0;
};

std::optional<DateParts> split_date(std::string_view text) {
  constexpr std::array<std::string_view, 12> kMonths = {"jan", "feb", "mar", "apr", "may", "jun",
                                                        "jul", "aug", "sep", "oct", "nov", "dec"};
  constexpr std::array<std::string_view, 13> kIgnored = {"mon", "tue", "wed", "thu", "fri", "sat", "sun",
                                                         "t",   "at",  "st",  "nd",  "rd",  "th"};
  DateParts parts;
  while (!text.empty() && parts.numbers.size() <= 3) {
    if (is_digit(text.front())) {
      const int number = take_int(text, 8);
      if (number > 9999) {
        parts.numbers.insert(parts.numbers.end(), {number / 10000, number / 100 % 100, number % 100});
      } else {
        parts.numbers.push_back(number);
      }
    } else if (is_letter(text.front())) {
      const std::string_view word = take_run(text, is_letter).substr(0, 3);
      if (const auto* month = std::find(kMonths.begin(), kMonths.end(), word); month != kMonths.end()) {
        parts.named_month = static_cast<int>(month - kMonths.begin()) + 1;
      } else if (std::find(kIgnored.begin(), kIgnored.end(), word) == kIgnored.end()) {
        return std::nullopt;
      }
    } else {
      text.remove_prefix(1);
    }
  }
  if (parts.numbers.size() != (parts.named_month > 0 ? 2 : 3)) return std::nullopt;
  return parts;
}

std::optional<double> seconds_since_1970(int year, int month, int day, int clock_s) {
  if (month > 12 || day > 31) return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(year < 100 ? year + 2000 : year) / month / day;
  if (!date.ok()) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) * 86400 + clock_s;
}

void set_date(const DateParts& parts, int clock_s, Timestamp& time) {
  const std::vector<int>& numbers = parts.numbers;
  const bool year_first = numbers.front() > 31;
  const int year = year_first ? numbers.front() : numbers.back();
  if (parts.named_month > 0) {
    time.month_first = seconds_since_1970(year, parts.named_month, numbers[year_first ? 1 : 0], clock_s);
    time.day_first = time.month_first;
  } else if (year_first) {
    time.month_first = time.day_first = seconds_since_1970(year, numbers[1], numbers[2], clock_s);
  } else {
    time.month_first = seconds_since_1970(year, numbers[0], numbers[1], clock_s);
    time.day_first = seconds_since_1970(year, numbers[1], numbers[0], clock_s);
  }
}

Timestamp read_date_and_time(std::string_view text) {
  Timestamp time;
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos || colon == 0) return time;
  const size_t clock_begin = colon > 1 && is_digit(text[colon - 2]) ? colon - 2 : colon - 1;
  std::string_view rest = text.substr(clock_begin);
  const std::optional<int> clock_s = take_clock_seconds(rest, time.fraction_s);
  const std::optional<int> zone_s = take_zone_seconds(rest);
  if (!clock_s) return time;
  std::string date(text.substr(0, clock_begin));
  // The date may follow the time, wholly or in part, as in "Thu Nov 16 18:15:46 2023".
  if (!rest.empty() && !rest.starts_with(' ')) return time;
  date += rest;
  if (date.empty()) {
    time.form = Timestamp::Form::kTimeOfDay;
    time.month_first = time.day_first = *clock_s - zone_s.value_or(0);
  } else if (const std::optional<DateParts> parts = split_date(date)) {
    time.form = zone_s ? Timestamp::Form::kZonedDate : Timestamp::Form::kLocalDate;
    set_date(*parts, *clock_s - zone_s.value_or(0), time);
  }
  return time;
}

}  // namespace

Timestamp as_timestamp(const Value& value) {
  if (const std::optional<double> number = as_number(value)) {
    return {Timestamp::Form::kNumber, number, number, 0};
  }
  std::string text = lower_case(trimmed(value.text));
  // Some locales put a no-break space before AM and PM.
  std::replace_if(
      text.begin(), text.end(), [](char c) { return (c & 0x80) != 0; }, ' ');
  const Timestamp time = read_date_and_time(text);
  if (!time.month_first && !time.day_first) {
    fail(ErrorCode::kInvalid, "{} is not a time; write a number, or the likes of 2023-11-16 18:15:46.68",
         excerpt(value.text));
  }
  return time;
}

}  // namespace onset::bench
