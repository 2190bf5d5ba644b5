#include "bench/load/reply_reader.h"

#include <fmt/core.h>

#include "bench/load/chunk.h"
#include "bench/load/schedule.h"

namespace onset::bench {

ReplyReader::ReplyReader(Protocol protocol, RequestRecord record) : protocol_(protocol) {
  reply_.record = std::move(record);
}

bool ReplyReader::feed(std::string_view body, Duration at) {
  constexpr size_t kOpeningBytes = 16 << 10;
  if (!saw_event_) opening_ += body.substr(0, kOpeningBytes - opening_.size());
  if (refused()) return opening_.size() < kOpeningBytes;

  if (!events_.feed(body, [this, at](const SseEvent& event) { take_event(event, at); }) && !settled()) {
    reply_.record.error = fmt::format("an event is over the limit of {} MiB", kMaxEventBytes >> 20);
  }
  return !settled();
}

void ReplyReader::take_event(const SseEvent& event, Duration at) {
  if (settled() || event.data.empty() || event.name == "ping") return;
  if (!std::exchange(saw_event_, true)) std::string().swap(opening_);
  RequestRecord& record = reply_.record;
  if (event.name == "error") {
    record.error = "error in the stream: " + error_message_in(event.data);
    return;
  }
  if (event.data.starts_with("[DONE]")) {
    saw_done_ = true;
    return;
  }

  Chunk chunk = read_chunk(protocol_, event.data);
  record.error = std::move(chunk.error);
  if (chunk.has_tokens) add_tokens(at);
  record.text.append(chunk.aside).append(chunk.answer);
  reply_.answer += chunk.answer;
  if (record.text.size() + token_chunks_ > kMaxReplyBytes) {
    record.error = fmt::format("the reply is over the limit of {} MiB", kMaxReplyBytes >> 20);
  }
  if (!chunk.finish_reason.empty() && finish_reason_.empty()) {
    finish_reason_ = std::move(chunk.finish_reason);
    if (!chunk.has_tokens) empty_finish_at_ = at;
    // TGI has no [DONE].
    saw_done_ = protocol_ == Protocol::kTgi;
  }
  if (chunk.output_tokens) record.output_tokens = *chunk.output_tokens;
  if (chunk.input_tokens.value_or(0) > 0) record.input_tokens = *chunk.input_tokens;
  if (chunk.cached_tokens) record.cached_tokens = chunk.cached_tokens;
  if (!chunk.phases_ms.empty()) record.phases_ms = std::move(chunk.phases_ms);
}

void ReplyReader::add_tokens(Duration at) {
  if (token_chunks_++ == 0) {
    reply_.record.ttft_s = to_seconds(at);
  } else {
    reply_.record.itls_s.push_back(static_cast<float>(to_seconds(at - last_token_at_)));
  }
  last_token_at_ = at;
}

std::string ReplyReader::judge(std::string_view fault) const {
  const RequestRecord& record = reply_.record;
  if (!record.ok()) return record.error;
  if (refused() && record.http_status != 0) {
    const std::string message = error_message_in(opening_);
    return fmt::format("HTTP {}{}{}", record.http_status, message.empty() ? "" : ": ", message);
  }
  if (!fault.empty() && !saw_done_) return std::string(fault);
  if (!saw_event_ && !opening_.empty()) return "the reply is no event stream: " + error_message_in(opening_);
  if (finish_reason_ == "abort" || finish_reason_ == "error") {
    return "the server gave up, with the finish reason " + finish_reason_;
  }
  if (saw_event_ && !saw_done_ && finish_reason_.empty()) return "the stream ended before the reply did";
  return token_chunks_ == 0 ? "the stream held no token" : "";
}

Reply ReplyReader::finish(Duration at, std::string_view fault) {
  if (fault.empty() && !refused()) events_.finish([&](const SseEvent& event) { take_event(event, at); });
  RequestRecord& record = reply_.record;

  // The end-of-text token has no text, so only `usage` shows that the finishing chunk held it.
  const bool hid_last_token = finish_reason_ == "stop" && record.output_tokens - 1 == token_chunks_;
  const bool hid_every_token = token_chunks_ == 0 && record.output_tokens > 0;
  if (empty_finish_at_ && *empty_finish_at_ >= last_token_at_ && (hid_last_token || hid_every_token)) {
    add_tokens(*empty_finish_at_);
  }

  record.error = judge(fault);
  record.e2e_s = to_seconds(record.ok() ? last_token_at_ : at);
  reply_.counted = record.output_tokens > 0 || protocol_ == Protocol::kTgi;
  if (record.output_tokens == 0) record.output_tokens = token_chunks_;
  record.itls_s.shrink_to_fit();
  return std::move(reply_);
}

}  // namespace onset::bench
