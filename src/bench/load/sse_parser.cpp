#include "bench/load/sse_parser.h"

#include <algorithm>
#include <utility>

namespace onset::bench {

bool SseParser::feed(std::string_view bytes, const Sink& sink) {
  while (!bytes.empty()) {
    if (std::exchange(after_cr_, false) && bytes.front() == '\n') {
      bytes.remove_prefix(1);
      continue;
    }
    const size_t length =
        std::find_if(bytes.begin(), bytes.end(), [](char c) { return c == '\n' || c == '\r'; }) -
        bytes.begin();
    if (data_.size() + partial_line_.size() + length > kMaxEventBytes) return false;
    if (length == bytes.size()) {
      partial_line_ += bytes;
      break;
    }
    std::string_view line = bytes.substr(0, length);
    if (!partial_line_.empty()) line = partial_line_.append(line);
    take_line(line, sink);
    partial_line_.clear();
    after_cr_ = bytes[length] == '\r';
    bytes.remove_prefix(length + 1);
  }
  return true;
}

void SseParser::finish(const Sink& sink) {
  if (!partial_line_.empty()) take_line(std::exchange(partial_line_, {}), sink);
  take_line({}, sink);
}

void SseParser::take_line(std::string_view line, const Sink& sink) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (std::exchange(at_start_, false) && line.starts_with(kByteOrderMark)) {
    line.remove_prefix(kByteOrderMark.size());
  }
  if (line.empty()) {
    if (!data_.empty()) sink({name_, std::string_view(data_).substr(0, data_.size() - 1)});
    data_.clear();
    name_.clear();
    return;
  }
  const std::string_view field = line.substr(0, line.find(':'));
  std::string_view value = line.substr(std::min(field.size() + 1, line.size()));
  if (value.starts_with(' ')) value.remove_prefix(1);

  if (field == "event") name_ = value;
  // Older llama.cpp servers report a failure in a field of their own.
  if (field == "error") name_ = field;
  if (field == "data" || field == "error") data_.append(value).push_back('\n');
}

}  // namespace onset::bench
