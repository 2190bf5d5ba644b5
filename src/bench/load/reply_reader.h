// Turns a streamed reply, and the times at which its bytes came, into a request's record.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "bench/load/protocol.h"
#include "bench/load/sse_parser.h"
#include "bench/results/run.h"

namespace onset::bench {

inline constexpr size_t kMaxReplyBytes = 64 << 20;

struct Reply {
  RequestRecord record;  // With all the text.
  std::string answer;    // The text without reasoning and tool calls.
  // Whether the server gave the count. If not, output_tokens is the number of chunks with tokens.
  bool counted = false;
};

// Times count from the request's scheduled start.
class ReplyReader {
 public:
  ReplyReader(Protocol protocol, RequestRecord record);

  void set_status(int http_status) { reply_.record.http_status = http_status; }
  // Returns false once the outcome is settled, so that the rest of the body does not matter.
  bool feed(std::string_view body, Duration at);
  // `fault` says why the response ended early. It is empty after an orderly end.
  Reply finish(Duration at, std::string_view fault = {});

 private:
  bool refused() const { return reply_.record.http_status != 200; }
  bool settled() const { return saw_done_ || !reply_.record.ok(); }
  void take_event(const SseEvent& event, Duration at);
  std::vector<Duration> textless_token_times() const;
  std::string judge(std::string_view fault) const;

  Protocol protocol_;
  SseParser events_;
  Reply reply_;
  std::string opening_;  // The body before any event, to quote in an error.
  std::string finish_reason_;
  std::vector<Duration> token_times_;  // Of the chunks with tokens.
  std::vector<Duration> blank_times_;  // Of the blank chunks, up to the finishing one.
  bool opened_blank_ = false;
  bool finished_blank_ = false;
  bool saw_event_ = false;
  bool saw_done_ = false;
};

}  // namespace onset::bench
