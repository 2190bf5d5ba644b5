#include "bench/results/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/log.h"

namespace onset::bench {
namespace {

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

size_t character_count(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), continues_character);
}

}  // namespace

std::string figure_text(double value) {
  if (std::isnan(value)) return "-";
  if (value == 0) return "0";
  const double size = std::abs(value);
  const int decimals = size >= 99.95 ? 0 : size >= 9.995 ? 1 : size >= 0.9995 ? 2 : 3;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string interval_text(const std::optional<Interval>& interval) {
  return interval ? figure_text(interval->low) + " to " + figure_text(interval->high) : "-";
}

std::string time_text(double ms) {
  return ms < 999.5 ? figure_text(ms) + " ms" : figure_text(ms / 1000) + " s";
}

std::string percent_text(double share) {
  if (std::isnan(share)) return "-";
  const double tenths = std::round(share * 1000);
  return fmt::format("{:g}%", (share < 1 ? std::min(tenths, 999.0) : tenths) / 10);
}

std::string load_text(const RunSettings& settings) {
  std::string text =
      settings.request_rate ? fmt::format("{:g} requests/s", *settings.request_rate) : "no rate limit";
  if (settings.request_rate && settings.burstiness != 1)
    text += fmt::format(", burstiness {:g}", settings.burstiness);
  if (settings.trace_span_s) text = fmt::format("a trace over {:g} s", *settings.trace_span_s);
  if (settings.max_concurrency) text += fmt::format(", at most {} at once", *settings.max_concurrency);
  return text;
}

std::string targets_text(const Targets& targets) {
  std::vector<std::string> parts;
  const auto add = [&](std::string_view name, const std::optional<double>& ms) {
    if (ms) parts.push_back(fmt::format("{}:{:g}", name, *ms));
  };
  add("ttft", targets.ttft_ms);
  add("tpot", targets.tpot_ms);
  add("itl", targets.itl_ms);
  add("e2el", targets.e2el_ms);
  return fmt::format("{}", fmt::join(parts, " "));
}

std::string terminal_text(std::string_view text) {
  const std::string printable = log::printable(text);
  std::string out;
  for (size_t i = 0; i < printable.size(); ++i) {
    // Terminals obey U+0080 to U+009F too.
    const auto next = static_cast<unsigned char>(printable[i + 1]);
    if (printable[i] == '\xc2' && next >= 0x80 && next <= 0x9f) {
      out += fmt::format("\\u{:04x}", next);
      ++i;
    } else {
      out += printable[i];
    }
  }
  return out;
}

std::string shortened(std::string_view text, size_t bytes) {
  if (text.size() <= bytes) return std::string(text);
  while (bytes > 0 && continues_character(text[bytes])) --bytes;
  return std::string(text.substr(0, bytes)) + "...";
}

std::string table_text(const TextTable& rows) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], character_count(terminal_text(row[i])));
  }
  std::string out;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = terminal_text(row[i]);
      const std::string padding(widths[i] - character_count(cell), ' ');
      line += i == 0 ? cell + padding : fmt::format("  {}{}", padding, cell);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    out += line + '\n';
  }
  return out;
}

}  // namespace onset::bench
