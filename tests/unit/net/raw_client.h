#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"

namespace onset::net {

// A blocking client on the loopback. A read gives up after a while, so that a fault fails and does not hang.
class RawClient {
 public:
  explicit RawClient(int port) {
    const timeval patience = {20, 0};
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    ONSET_CHECK(connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
  }

  void send(std::string_view bytes) { ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); }
  void close() { socket_ = Descriptor(); }

  // Up to and including `end`, or all that came if it never does.
  std::string read_until(std::string_view end) {
    while (unread_.find(end) == std::string::npos) {
      if (!fill()) return std::exchange(unread_, {});
    }
    std::string text = unread_.substr(0, unread_.find(end) + end.size());
    unread_.erase(0, text.size());
    return text;
  }

  std::string read_to_close() {
    while (fill()) continue;
    return std::exchange(unread_, {}) + (closed_ ? "" : "(still open)");
  }

 private:
  bool fill() {
    char buffer[1 << 16];
    const ssize_t size = recv(socket_.get(), buffer, sizeof buffer, 0);
    closed_ = size == 0;
    if (size > 0) unread_.append(buffer, size);
    return size > 0;
  }

  Descriptor socket_{socket(AF_INET, SOCK_STREAM, 0)};
  std::string unread_;
  bool closed_ = false;
};

}  // namespace onset::net
