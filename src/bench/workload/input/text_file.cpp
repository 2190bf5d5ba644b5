#include "bench/workload/input/text_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "text/tokenizer/unicode.h"

namespace onset::bench {
namespace {

using namespace std::string_view_literals;

std::string utf8_from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return 0;
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(at) & 0x3FF);
    } else if ((code & 0xF800) == 0xD800) {
      code = 0xFFFD;
    }
    tokenizer::append_character(code, text);
  }
  return text;
}

void refuse_other_formats(std::string_view start, const std::string& name) {
  struct Format {
    std::string_view magic;
    std::string_view problem;
  };
  static constexpr std::array<Format, 7> kFormats = {{
      {"\x1F\x8B", "is compressed; unpack it with gunzip"},
      {"\x28\xB5\x2F\xFD", "is compressed; unpack it with unzstd"},
      {"PK\x03\x04", "is a zip archive or a workbook; unpack it, or save it as CSV"},
      {"PAR1\x15", "is a Parquet file; export it as JSONL or CSV"},
      {"\xFF\xFE\0\0"sv, "is UTF-32; save it as UTF-8"},
      {"\0\0\xFE\xFF"sv, "is UTF-32; save it as UTF-8"},
      {"version https://git-lfs", "is only a Git LFS pointer; run git lfs pull"},
  }};
  for (const Format& format : kFormats) {
    if (start.starts_with(format.magic)) fail(ErrorCode::kInvalid, "{} {}", name, format.problem);
  }
}

}  // namespace

void TextFile::Unmap::operator()(char* data) const { ::munmap(data, bytes); }

TextFile::TextFile(std::filesystem::path path) : path_(std::move(path)) {
  load();
  refuse_other_formats(text_, name());
  // Without a byte order mark, UTF-16 shows in the zero half of its first character.
  const bool big_endian = text_.starts_with("\xFE\xFF") || text_.starts_with('\0');
  if (big_endian || text_.starts_with("\xFF\xFE") || (text_.size() > 1 && text_[1] == '\0')) {
    owned_ = utf8_from_utf16(text_, big_endian);
    text_ = owned_;
    mapping_.reset();
  }
  while (text_.starts_with("\xEF\xBB\xBF")) text_.remove_prefix(3);
  if (text_.ends_with('\x1A')) text_.remove_suffix(1);  // DOS's end-of-file mark.
  if (trimmed(text_).empty()) fail(ErrorCode::kInvalid, "{} is empty; check --dataset-path", name());
}

void TextFile::load() {
  struct stat status {};
  const bool is_regular = ::stat(path_.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) {
    fail(ErrorCode::kInvalid, "{} is a device; give --dataset-path a file or a pipe", name());
  }
  if (is_regular) {
    const Descriptor fd(::open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    const auto bytes = static_cast<size_t>(status.st_size);
    if (void* data = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, fd.get(), 0); data != MAP_FAILED) {
      mapping_ = {static_cast<char*>(data), Unmap{bytes}};
      text_ = {mapping_.get(), bytes};
      return;
    }
  }
  owned_ = read_file(path_).or_throw();
  text_ = owned_;
}

std::string TextFile::extension() const { return lower_case(path_.extension().string()); }

void TextFile::release_pages() const {
  if (mapping_) ::madvise(mapping_.get(), mapping_.get_deleter().bytes, MADV_DONTNEED);
}

void TextFile::fail_at(size_t offset, std::string_view problem) const {
  size_t line = 1;
  for (size_t at = 0; end_of_line(text_, at) < std::min(offset, text_.size()); ++line) {
    at = start_of_next_line(text_, at);
  }
  fail(ErrorCode::kInvalid, "{}, line {}: {}", name(), line, problem);
}

void TextFile::require_utf8(size_t begin, size_t end) const {
  if (tokenizer::is_valid_utf8(text_.substr(begin, end - begin))) return;
  const std::string_view text = text_.substr(0, end);
  while (begin < end && tokenizer::is_valid_utf8(text.substr(begin, end_of_line(text, begin) - begin))) {
    begin = start_of_next_line(text, begin);
  }
  fail_at(begin, "the text is not UTF-8, and its encoding cannot be told; save the file as UTF-8");
}

size_t end_of_line(std::string_view text, size_t offset) {
  while (offset < text.size() && text[offset] != '\n' && text[offset] != '\r') ++offset;
  return offset;
}

size_t start_of_next_line(std::string_view text, size_t offset) {
  offset = end_of_line(text, offset);
  return std::min(text.size(), offset + (text.substr(offset).starts_with("\r\n") ? 2 : 1));
}

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" "sv, "\t"sv, "\n"sv, "\r"sv, "\xC2\xA0"sv}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = is_letter(c) ? static_cast<char>(c | 0x20) : c;
  return lower;
}

std::string excerpt(std::string_view text) {
  size_t size = std::min<size_t>(text.size(), 60);
  while (size > 0 && size < text.size() && tokenizer::is_continuation(text[size])) --size;
  std::string shown(text.substr(0, size));
  if (!tokenizer::is_valid_utf8(shown)) {
    for (char& c : shown) c = (c & 0x80) != 0 ? '?' : c;
  }
  return fmt::format("\"{}{}\"", log::printable(shown), size < text.size() ? "..." : "");
}

}  // namespace onset::bench
