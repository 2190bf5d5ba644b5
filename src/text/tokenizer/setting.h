#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"

namespace onset::tokenizer {

// A value in one of a tokenizer's files, which may be absent. It borrows the document. Asking for the wrong
// type throws a Failure that names the file and the place in it.
class Setting {
 public:
  Setting(const Json& document, std::string file) : Setting(&document, std::move(file), {}) {}

  // False if the value is absent or null.
  explicit operator bool() const { return value_ != nullptr; }
  bool is_text() const;
  bool is_object() const;
  bool is_zero() const;

  Setting operator[](std::string_view key) const;
  // An array's items or an object's members; none if the value is absent.
  std::vector<Setting> items() const;
  // The name that an object's member has there.
  std::string_view key() const { return key_; }
  // The steps of a pipeline stage, with each "Sequence" replaced by its list `list_key`.
  std::vector<Setting> steps(std::string_view list_key) const;

  std::string_view text() const;
  std::string_view character() const;
  int32_t count() const;
  bool flag(bool if_absent) const;

  [[noreturn]] void invalid(std::string_view problem) const;
  // Names the value, and what can be used in its place.
  [[noreturn]] void unsupported(std::string_view supported) const;

 private:
  Setting(const Json* value, std::string file, std::string place);

  const Json* value_;
  std::string file_;
  std::string place_;
  std::string_view key_;
};

// A file's text, made short and safe for an error message.
std::string excerpt(std::string_view text);

}  // namespace onset::tokenizer
