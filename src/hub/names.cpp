#include "hub/names.h"

#include <algorithm>

namespace onset::hub {
namespace {

constexpr size_t kMaxRepoPartBytes = 96;
constexpr size_t kMaxNameBytes = 200;
constexpr size_t kMaxPathBytes = 1024;

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool is_repo_part(std::string_view part) {
  if (part.empty() || part.size() > kMaxRepoPartBytes) return false;
  if (!is_word_character(part.front()) || !is_word_character(part.back())) return false;
  if (part.find("--") != part.npos || part.find("..") != part.npos) return false;
  return std::all_of(part.begin(), part.end(),
                     [](char c) { return is_word_character(c) || c == '-' || c == '.'; });
}

}  // namespace

bool is_repo_id(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash == text.npos) return is_repo_part(text);
  return is_repo_part(text.substr(0, slash)) && is_repo_part(text.substr(slash + 1));
}

bool is_lower_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool is_safe_name(std::string_view text) {
  if (text.empty() || text.size() > kMaxNameBytes || text == "." || text == "..") return false;
  return std::none_of(text.begin(), text.end(),
                      [](unsigned char c) { return c < 0x20 || c == 0x7f || c == '/' || c == '\\'; });
}

bool is_safe_path(std::string_view text) {
  if (text.size() > kMaxPathBytes) return false;
  for (size_t slash = text.find('/'); slash != text.npos; slash = text.find('/')) {
    if (!is_safe_name(text.substr(0, slash))) return false;
    text.remove_prefix(slash + 1);
  }
  return is_safe_name(text);
}

}  // namespace onset::hub
