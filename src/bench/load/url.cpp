#include "bench/load/url.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace onset::bench {

std::string Url::authority() const {
  const std::string name = host.find(':') == std::string::npos ? host : "[" + host + "]";
  return port == (tls ? 443 : 80) ? name : fmt::format("{}:{}", name, port);
}

std::string Url::text() const { return fmt::format("{}://{}{}", tls ? "https" : "http", authority(), path); }

std::string Url::target(std::string_view endpoint) const {
  if (endpoint.starts_with('/')) endpoint.remove_prefix(1);
  if (path.ends_with("/v1") && endpoint.starts_with("v1/")) endpoint.remove_prefix(3);
  return fmt::format("{}/{}", path, endpoint);
}

bool is_url_text(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return c > ' ' && c < 0x7F; });
}

Result<Url> parse_url(std::string_view text) {
  if (text.find('@') != std::string_view::npos) {
    return make_error(ErrorCode::kInvalid,
                      "the URL holds a user name; give credentials with OPENAI_API_KEY or --header");
  }
  if (text.find_first_of("?#") != std::string_view::npos) {
    return make_error(ErrorCode::kInvalid, "the URL holds a query or a fragment; put a query in --endpoint");
  }
  const Error malformed =
      make_error(ErrorCode::kInvalid, "'{}' is no server address; write it like http://127.0.0.1:8000", text);
  if (!is_url_text(text)) return malformed;

  Url url;
  if (const size_t end = text.find("://"); end != std::string_view::npos) {
    std::string scheme(text.substr(0, end));
    for (char& c : scheme) c = static_cast<char>(std::tolower(c));
    if (scheme != "http" && scheme != "https") return malformed;
    url.tls = scheme == "https";
    text.remove_prefix(end + 3);
  }
  std::string_view host = text.substr(0, text.find('/'));
  url.path = text.substr(host.size());
  while (url.path.ends_with('/')) url.path.pop_back();

  url.port = url.tls ? 443 : 80;
  if (const size_t colon = host.rfind(':'); colon != std::string_view::npos && !host.ends_with(']')) {
    const std::string_view digits = host.substr(colon + 1);
    url.port = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), url.port).ptr;
    if (end != digits.data() + digits.size() || url.port < 1 || url.port > 65535) return malformed;
    host = host.substr(0, colon);
  }
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  url.host = bracketed ? host.substr(1, host.size() - 2) : host;
  if (url.host.empty() || url.host.find_first_of(bracketed ? "[]" : "[]:") != std::string::npos) {
    return malformed;
  }
  return url;
}

}  // namespace onset::bench
