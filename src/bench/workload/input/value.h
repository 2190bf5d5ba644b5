// What a dataset's records hold, whether they came from JSON or from a table. Failures are thrown.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onset::bench {

// Lower case, without spaces and punctuation: "Input Length", "inputLength" and "input_length" are one key.
std::string normal_key(std::string_view key);

// The names that one thing may have in a file, the preferred one first.
struct Column {
  explicit Column(const std::vector<std::string_view>& names);
  bool matches(std::string_view key) const;

  std::string label;
  std::vector<std::string> keys;
};

struct Value {
  enum class Kind { kNull, kText, kNumber, kList, kObject };

  // An object's member, or nullptr if it is absent, null or blank.
  const Value* find(const Column& column) const;
  const Value& at(const Column& column) const;
  // Whether there is such a member, even an empty one.
  bool names(const Column& column) const;

  Kind kind = Kind::kNull;
  std::string name;  // As a member of an object.
  std::string key;   // The name's normal form.
  std::string text;  // A number's too.
  double number = 0;
  std::vector<Value> items;
};

// A number as people write it, such as 1.5, 1,5, 1e3 or 1 234.5. Fails on 1,234, which has two readings.
std::optional<double> as_number(const Value& value);
// A count of tokens. It is whole, so 1,234 and 1.234 have only one reading.
int as_token_count(const Value& value, const Column& column);

}  // namespace onset::bench
