#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json_fwd.h"

namespace onset {

inline constexpr int kMaxJsonDepth = 128;

// Linear in the input. A leading byte order mark is skipped, and the last of two equal keys wins.
Result<Json> parse_json(std::string_view text);

// Reads a file that must hold one JSON object. Errors name the file.
Result<Json> read_json_object(const std::filesystem::path& path);

// Compact text. Broken UTF-8 becomes U+FFFD, where the library would throw.
std::string to_text(const Json& value);

// The member `key` of `object`, or nullptr if it is absent or null, or `object` is no object.
const Json* find_member(const Json& object, std::string_view key);

}  // namespace onset
