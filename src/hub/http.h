// Single HTTP exchanges over libcurl. Callers follow redirects, so that each hop decides about the token.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "hub/settings.h"

namespace onset::hub {

struct HttpReply {
  // Why the exchange broke off, if it did. The status and headers are then those that had arrived.
  enum class Fault { kNone, kUnreachable, kInterrupted, kCertificate, kBadUrl };

  Fault fault = Fault::kNone;
  std::string fault_text;
  long status = 0;
  std::map<std::string, std::string> headers;  // Names are in lower case.
  std::string redirect;                        // Absolute. Empty unless this is a redirect.

  bool ok() const { return fault == Fault::kNone && (status == 200 || status == 206); }
  std::string header(const std::string& name) const;  // Empty if absent.
  std::optional<uint64_t> number(const std::string& name) const;
};

// Takes each piece of a successful reply's body, and its offset in the whole file. It may throw.
using BodySink = std::function<void(uint64_t offset, std::string_view bytes)>;

struct HttpRequest {
  std::string url;
  BodySink sink;  // Without one the method is HEAD.
  uint64_t first_byte = 0;
};

// Keeps connections open between requests. For one thread.
class HttpClient {
 public:
  explicit HttpClient(const Settings& settings);

  // The token goes along only if the URL has the endpoint's scheme, host and port.
  HttpReply send(const HttpRequest& request);

  // The endpoint's scheme, host and port, without any password.
  const std::string& origin() const { return origin_; }

 private:
  Settings settings_;
  std::string origin_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// Percent-encodes all but unreserved characters and those in `keep`.
std::string url_escaped(std::string_view text, std::string_view keep = {});

}  // namespace onset::hub
