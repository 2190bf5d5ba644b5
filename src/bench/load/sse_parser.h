#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace onset::bench {

inline constexpr size_t kMaxEventBytes = 16 << 20;

// Valid only during the call that it is passed to.
struct SseEvent {
  std::string_view name;  // Empty unless the server gave one.
  std::string_view data;
};

// Splits a stream of server-sent events that arrives in any pieces. Lines may end in LF, CRLF or CR.
class SseParser {
 public:
  using Sink = std::function<void(const SseEvent&)>;

  // False once an event is over kMaxEventBytes.
  [[nodiscard]] bool feed(std::string_view bytes, const Sink& sink);
  // At the stream's orderly end: passes on a last event that lacks its blank line.
  void finish(const Sink& sink);

 private:
  void take_line(std::string_view line, const Sink& sink);

  std::string partial_line_;
  std::string name_;
  std::string data_;  // Each line with a newline after it.
  bool after_cr_ = false;
  bool at_start_ = true;
};

}  // namespace onset::bench
