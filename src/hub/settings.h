// What the environment says, with the names and meanings that huggingface_hub gives it.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

namespace onset::hub {

struct Settings {
  std::filesystem::path cache_dir;
  std::string endpoint;  // Without a trailing slash.
  std::string token;     // Empty if there is none, like the next three.
  std::string ca_file;
  std::string ca_dir;
  std::string http_proxy;  // libcurl reads all the other proxy variables itself.
  bool offline = false;
  bool show_progress = true;
  std::chrono::seconds metadata_timeout{};
  std::chrono::seconds stall_timeout{};
  bool retry = true;
};

// A `download_dir` that is not empty replaces the standard cache. Throws Failure.
Settings read_settings(const std::filesystem::path& download_dir);

// Without a byte order mark and the white space around it.
std::string trimmed(std::string_view text);

}  // namespace onset::hub
