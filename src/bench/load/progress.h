#pragma once

#include <functional>
#include <string>

#include "base/clock.h"

namespace onset::bench {

struct Progress {
  size_t total = 0;  // Requests.
  size_t ended = 0;
  size_t failed = 0;
  size_t running = 0;
  Duration elapsed{};
};

inline constexpr Duration kProgressInterval = std::chrono::milliseconds(50);

// Called about every kProgressInterval. Returning false interrupts the run.
using ProgressWatcher = std::function<bool(const Progress&)>;

inline constexpr const char* kInterruptedWarning =
    "the run was interrupted, so throughput is understated: unfinished requests took time but are left out";

// One line of at most `columns` characters.
std::string progress_line(const Progress& progress, size_t columns);

// Draws on standard error if that is a terminal, and wipes its line when destroyed.
class ProgressBar {
 public:
  explicit ProgressBar(bool enabled);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void update(const Progress& progress);

 private:
  bool enabled_;
  Duration next_draw_{};
};

}  // namespace onset::bench
