#include "text/tokenizer/byte_alphabet.h"

#include <fmt/core.h>

#include <array>
#include <charconv>

#include "text/tokenizer/unicode.h"

namespace onset::tokenizer {
namespace {

// Printable Latin-1 bytes stand for themselves. The others take the characters from U+0100 on.
constexpr auto kByteCharacters = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = printable ? byte : spare++;
  }
  return characters;
}();

constexpr auto kCharacterBytes = [] {
  std::array<int, kByteCharacters[0xAD] + 1> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kByteCharacters[byte]] = byte;
  return bytes;
}();

}  // namespace

std::string to_byte_level(std::string_view bytes) {
  std::string name;
  for (const unsigned char byte : bytes) append_character(kByteCharacters[byte], name);
  return name;
}

std::optional<std::string> from_byte_level(std::string_view name) {
  std::string bytes;
  for (size_t position = 0; position < name.size();) {
    const char32_t code = read_character(name, position);
    if (code >= kCharacterBytes.size() || kCharacterBytes[code] < 0) return std::nullopt;
    bytes += static_cast<char>(kCharacterBytes[code]);
  }
  return bytes;
}

std::string fallback_name(unsigned char byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<char> fallback_byte(std::string_view name) {
  if (name.size() != 6 || !name.starts_with("<0x") || name.back() != '>') return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&name[3], &name[5], byte, 16).ptr != &name[5]) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace onset::tokenizer
