// Log lines go to standard error. Any thread may log.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace onset::log {

enum class Level { kDebug, kInfo, kWarning, kError };

void set_level(Level level);

// Control characters are escaped, so that a user's text cannot forge a line or drive the terminal.
void write(Level level, std::string_view message);
std::string printable(std::string_view text);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kDebug, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
}
template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace onset::log
