#pragma once

#include <filesystem>
#include <string>

namespace onset::hub {

// Whether the file has this ETag: 64 hex digits are its SHA-256, and 40 its git blob hash. An ETag of any
// other form, as some mirrors send, says nothing about the contents, and passes. Throws Failure.
bool matches_etag(const std::filesystem::path& path, const std::string& etag);

}  // namespace onset::hub
