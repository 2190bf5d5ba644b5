#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace onset::bench {

struct Url {
  bool tls = false;
  std::string host;  // An IPv6 address has no brackets.
  int port = 0;
  std::string path;  // Empty, or with a slash first and none last.

  // The value of a Host header.
  std::string authority() const;
  std::string text() const;
  // The path of an endpoint under this URL. A "/v1" that both have is used once.
  std::string target(std::string_view endpoint) const;
};

// Without a scheme it is http. Errors never quote a password.
Result<Url> parse_url(std::string_view text);

// Whether the text may stand in a request line as it is.
bool is_url_text(std::string_view text);

}  // namespace onset::bench
