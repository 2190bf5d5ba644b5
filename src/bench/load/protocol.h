#pragma once

#include <string_view>

namespace onset::bench {

enum class Protocol { kCompletions, kChat, kTgi };

// `backend` is a value of --backend.
inline Protocol protocol_of(std::string_view backend) {
  if (backend == "tgi") return Protocol::kTgi;
  return backend == "openai-chat" ? Protocol::kChat : Protocol::kCompletions;
}

inline std::string_view usual_endpoint(Protocol protocol) {
  if (protocol == Protocol::kTgi) return "/generate_stream";
  return protocol == Protocol::kChat ? "/v1/chat/completions" : "/v1/completions";
}

}  // namespace onset::bench
