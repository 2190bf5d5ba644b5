#include "terminal.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/log.h"

namespace onset {

void print_text(std::string_view text) {
  static const bool is_terminal = ::isatty(STDOUT_FILENO) != 0;
  std::string shown;
  for (const char& c : text) {
    const bool as_is = !is_terminal || c == '\n' || c == '\t';
    shown += as_is ? std::string(1, c) : log::printable({&c, 1});
  }
  std::fwrite(shown.data(), 1, shown.size(), stdout);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail(ErrorCode::kIo, "cannot write the output: {}; send it elsewhere", std::strerror(errno));
  }
}

void print_timing(const LocalReply& reply) {
  if (reply.tokens.empty()) return;
  std::string line = fmt::format("{} tokens in, {} out; first token after {:.0f} ms",
                                 reply.prompt_tokens.size(), reply.tokens.size(), reply.latency.ttft_ms);
  if (reply.tokens.size() > 1) {
    line += fmt::format(", then {:.1f} tokens/s",
                        static_cast<double>(reply.tokens.size() - 1) * 1000 / to_ms(reply.decode_time));
  }
  std::fprintf(stderr, "[%s]\n", line.c_str());
}

std::string clean_input(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::string clean;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool ends_line = text[i] == '\r' && (i + 1 == text.size() || text[i + 1] == '\n');
    if (!ends_line) clean += text[i];
  }
  return clean;
}

}  // namespace onset
