// Replies as bytes. Each function appends to `out`.
#pragma once

#include <string>
#include <string_view>

#include "net/http.h"
#include "net/request_parser.h"

namespace onset::net {

void append_response(const HttpResponse& response, const Framing& framing, std::string& out);

// HTTP/1.0 has no chunks: there the stream ends when the connection does, so keep_alive must be off.
void append_events_head(const Framing& framing, std::string& out);
void append_events(std::string_view events, const Framing& framing, std::string& out);
void append_events_end(const Framing& framing, std::string& out);

}  // namespace onset::net
