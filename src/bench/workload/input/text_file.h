#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace onset::bench {

// A user's file without its byte order mark. UTF-16 is converted to UTF-8; anything else is not checked.
// A regular file is mapped, so only the parts that are read cost memory. Failures are thrown.
class TextFile {
 public:
  explicit TextFile(std::filesystem::path path);
  TextFile(const TextFile&) = delete;
  TextFile& operator=(const TextFile&) = delete;

  std::string_view text() const { return text_; }
  std::string name() const { return path_.string(); }
  std::string extension() const;  // In lower case, with its dot.

  // Hands the pages read so far back to the system. Views stay valid.
  void release_pages() const;

  // Names the file, and the line that holds `offset`.
  [[noreturn]] void fail_at(size_t offset, std::string_view problem) const;
  void require_utf8(size_t begin, size_t end) const;

 private:
  struct Unmap {
    size_t bytes;
    void operator()(char* data) const;
  };

  void load();

  std::filesystem::path path_;
  std::unique_ptr<char, Unmap> mapping_{nullptr, Unmap{0}};
  std::string owned_;
  std::string_view text_;
};

// Where the line that holds `offset` ends, and where the next one starts. LF, CRLF and CR all end a line.
size_t end_of_line(std::string_view text, size_t offset);
size_t start_of_next_line(std::string_view text, size_t offset);

// Without white space at either end, no-break spaces included.
std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// A user's value for an error message: quoted, short and on one line.
std::string excerpt(std::string_view text);

}  // namespace onset::bench
