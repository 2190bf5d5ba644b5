#pragma once

#include <chrono>
#include <cstddef>

namespace onset::net {

struct Limits {
  size_t header_bytes = 64 << 10;
  size_t body_bytes = 16 << 20;
  size_t all_bodies_bytes = 1 << 30;  // Of the requests in progress together.
  size_t connections = 16384;

  std::chrono::milliseconds header_time = std::chrono::seconds(30);  // From the first byte.
  std::chrono::milliseconds body_time = std::chrono::minutes(5);
  std::chrono::milliseconds idle_time = std::chrono::minutes(10);  // Between requests.
  std::chrono::milliseconds stall_time = std::chrono::minutes(5);  // While the client reads nothing.
};

}  // namespace onset::net
