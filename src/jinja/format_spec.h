// One field of a format string: its layout, and a value written in that layout.
#pragma once

#include "jinja/value.h"

namespace onset::jinja {

struct FormatSpec {
  std::string_view fill = " ";
  char align = 0;  // < > ^ or =. Zero is the type's own.
  char sign = '-';
  bool alternate = false;
  int64_t width = 0;
  char grouping = 0;
  int64_t precision = -1;
  int64_t min_digits = 0;  // Of an integer.
  char type = 0;
};

// Each removes what it reads from the front of `text`.
// One of `choices`, or zero.
char take_one_of(std::string_view& text, std::string_view choices);
// A count in decimal, or -1.
int64_t take_count(std::string_view& text);

// Reads what follows the colon in `{:>8.2f}`.
FormatSpec parse_format_spec(std::string_view text, bool for_number);
Value format_value(Heap& heap, Value value, const FormatSpec& spec);

}  // namespace onset::jinja
