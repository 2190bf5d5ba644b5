#pragma once

#include <cstdint>
#include <string>

#include "base/clock.h"

namespace onset::hub {

// Shows one file's download on standard error: a bar on a terminal, and sparse log lines elsewhere.
class Progress {
 public:
  Progress(std::string name, uint64_t held_bytes, uint64_t total_bytes);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(uint64_t held_bytes);

 private:
  std::string figures() const;
  void draw_bar() const;

  std::string name_;
  uint64_t start_bytes_;
  uint64_t held_bytes_;
  uint64_t total_bytes_;
  bool on_terminal_;
  SteadyClock clock_;
  TimePoint started_;
  TimePoint shown_;
};

// Such as "269.1 MB".
std::string readable_size(uint64_t bytes);

}  // namespace onset::hub
