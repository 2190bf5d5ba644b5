#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace onset::bench {

// Reads one HTTP response that arrives in any pieces. Interim (1xx) responses are skipped.
class ResponseParser {
 public:
  ResponseParser();
  ~ResponseParser();

  void reset();
  // Appends the body's new bytes to `body`. Returns what is malformed, or nothing.
  std::string feed(std::string_view bytes, std::string& body);
  // The server closed the connection. That completes a response which stated no length.
  void feed_end();

  int status() const;  // 0 until the header is complete.
  bool done() const;
  bool keep_alive() const;

 private:
  class Reader;

  std::unique_ptr<Reader> reader_;
  std::string unread_;
};

}  // namespace onset::bench
