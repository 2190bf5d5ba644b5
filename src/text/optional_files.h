// The files that a tokenizer's folder may lack.
#pragma once

#include <filesystem>

#include "base/json.h"

namespace onset {

// A broken link or an unreadable file is not absent: reading it names the cause, where skipping it would fall
// back in silence.
inline bool is_absent_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::symlink_status(path, ignored).type() == std::filesystem::file_type::not_found;
}

// An empty object if the file is absent. Throws a Failure.
inline Json read_optional_json_object(const std::filesystem::path& path) {
  return is_absent_file(path) ? Json::object() : read_json_object(path).or_throw();
}

}  // namespace onset
