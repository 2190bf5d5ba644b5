// Writes whole HTTP requests.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bench/load/conversation.h"
#include "bench/load/protocol.h"
#include "bench/load/url.h"

namespace onset::bench {

using Header = std::pair<std::string, std::string>;

struct RequestOptions {
  Protocol protocol = Protocol::kCompletions;
  Url url;
  std::string endpoint;         // Empty means the protocol's usual one.
  std::vector<Header> headers;  // Each has passed check_header(). Of two with one name, the later wins.
  std::string model;
  bool ignore_eos = false;
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<int> top_k;
  std::string extra_body;  // Empty, or a JSON object to merge in. A null removes a field.
  // For conversations over a protocol that takes plain text, and to count replies that have no `usage`.
  TextTools tools;
};

// The error does not quote the value, which may be a secret.
Status check_header(const Header& header);

// Throws if the chat template fails.
std::string generation_request(const RequestOptions& options, const Conversation& conversation);

std::string models_request(const RequestOptions& options);

// The same short text for any two runs that ask for the same sampling and think time. The extra body may hold
// a secret, so only its hash is there.
std::string request_settings_text(const RequestOptions& options, Duration think_time);

}  // namespace onset::bench
