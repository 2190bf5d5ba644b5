#include "bench/load/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace onset::bench {

std::string progress_line(const Progress& progress, size_t columns) {
  const int64_t seconds = std::chrono::duration_cast<std::chrono::seconds>(progress.elapsed).count();
  std::string line = fmt::format("{}/{} done, {} running", progress.ended, progress.total, progress.running);
  if (progress.failed > 0) line += fmt::format(", {} failed", progress.failed);
  line += fmt::format(", {}:{:02}", seconds / 60, seconds % 60);

  constexpr size_t kBarColumns = 24;
  if (line.size() + kBarColumns + 3 <= columns) {
    const size_t filled =
        kBarColumns * progress.ended / std::max({progress.total, progress.ended, size_t{1}});
    line = fmt::format("[{:-<{}}] {}", std::string(filled, '#'), kBarColumns, line);
  }
  return line.substr(0, columns);
}

ProgressBar::ProgressBar(bool enabled) : enabled_(enabled && ::isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (enabled_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::update(const Progress& progress) {
  if (!enabled_ || progress.elapsed < next_draw_) return;
  next_draw_ = progress.elapsed + std::chrono::milliseconds(200);
  winsize size{};
  const size_t columns = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  std::fprintf(stderr, "\r%s\x1b[K", progress_line(progress, columns - 1).c_str());
}

}  // namespace onset::bench
