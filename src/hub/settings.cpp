#include "hub/settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/file.h"

namespace onset::hub {
namespace {

// The first of these variables that is not empty.
std::string variable(std::initializer_list<const char*> names, std::string fallback = {}) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

bool is_on(std::initializer_list<const char*> names) {
  const std::string value = variable(names);
  const auto spellings = {"1", "on", "yes", "true"};
  return std::any_of(spellings.begin(), spellings.end(),
                     [&](const char* spelling) { return ::strcasecmp(value.c_str(), spelling) == 0; });
}

std::chrono::seconds timeout_variable(const char* name) {
  constexpr long kDefaultSeconds = 10;
  constexpr long kMaxSeconds = 3600;
  const long seconds = std::strtol(variable({name}).c_str(), nullptr, 10);
  return std::chrono::seconds(seconds > 0 ? std::min(seconds, kMaxSeconds) : kDefaultSeconds);
}

std::filesystem::path expand_home(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  std::string home = variable({"HOME"});
  if (home.empty()) {
    const passwd* user = ::getpwuid(::getuid());
    if (user != nullptr) home = user->pw_dir;
  }
  return home + path.substr(1);
}

std::string find_token(const std::filesystem::path& hf_home) {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string token = trimmed(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  if (!token.empty()) return token;
  const Result<std::string> saved = read_file(expand_home(variable({"HF_TOKEN_PATH"}, hf_home / "token")));
  return saved.ok() ? trimmed(*saved) : std::string();
}

}  // namespace

std::string trimmed(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  constexpr std::string_view kSpace = " \t\r\n";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const size_t first = text.find_first_not_of(kSpace);
  if (first == text.npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(kSpace) + 1 - first));
}

Settings read_settings(const std::filesystem::path& download_dir) {
  const std::filesystem::path hf_home =
      expand_home(variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
  const std::string standard_cache = variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hf_home / "hub");

  Settings settings;
  settings.cache_dir = expand_home(download_dir.empty() ? standard_cache : download_dir.string());
  settings.endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co");
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  settings.token = find_token(hf_home);
  settings.ca_file = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  settings.ca_dir = variable({"SSL_CERT_DIR"});
  settings.http_proxy = variable({"http_proxy", "HTTP_PROXY"});
  settings.offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  settings.show_progress = !is_on({"HF_HUB_DISABLE_PROGRESS_BARS"});
  settings.metadata_timeout = timeout_variable("HF_HUB_ETAG_TIMEOUT");
  settings.stall_timeout = timeout_variable("HF_HUB_DOWNLOAD_TIMEOUT");
  return settings;
}

}  // namespace onset::hub
