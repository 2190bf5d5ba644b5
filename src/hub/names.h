// Checks on the names that become paths in the cache, whether a user or a server chose them.
#pragma once

#include <cstddef>
#include <string_view>

namespace onset::hub {

// NAME or ORG/NAME, by the Hub's rules.
bool is_repo_id(std::string_view text);

bool is_lower_hex(std::string_view text, size_t digits);
inline bool is_commit(std::string_view text) { return is_lower_hex(text, 40); }

// One path component that is neither "." nor "..", and short enough to take a suffix.
bool is_safe_name(std::string_view text);

// Safe names joined by slashes. Such a path stays inside the folder it is appended to.
bool is_safe_path(std::string_view text);

}  // namespace onset::hub
