// JSON into values, and values into JSON text.
#pragma once

#include <optional>

#include "base/json_fwd.h"
#include "jinja/value.h"

namespace onset::jinja {

// The result borrows the strings of `json`.
Value from_json(Heap& heap, const Json& json);

// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string_view> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
};

Value to_json_text(Heap& heap, Value value, const JsonStyle& style);

}  // namespace onset::jinja
