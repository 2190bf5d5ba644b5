#pragma once

#include "jinja/value.h"

namespace onset::jinja {

struct WrapStyle {
  int64_t width;
  bool break_long_words;
  bool break_on_hyphens;
  std::string_view line_end;
};

// Wraps each line of `text` as Python's textwrap does.
Value wrap_words(Heap& heap, Value text, const WrapStyle& style);

}  // namespace onset::jinja
