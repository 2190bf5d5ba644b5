// The two ways in which a vocabulary spells a raw byte.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace onset::tokenizer {

// Byte-level vocabularies give each byte a printable character: a space is "Ġ".
std::string to_byte_level(std::string_view bytes);
// Nothing if `name` has a character that stands for no byte.
std::optional<std::string> from_byte_level(std::string_view name);

// Byte fallback tokens look like "<0x0A>".
std::string fallback_name(unsigned char byte);
std::optional<char> fallback_byte(std::string_view name);

}  // namespace onset::tokenizer
