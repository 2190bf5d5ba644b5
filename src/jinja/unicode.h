// Python's view of UTF-8 text: a string of code points. Broken UTF-8 is carried along, never an error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace onset::jinja {

// Each removes one character from text that is not empty, and returns its bytes.
std::string_view take_character(std::string_view& text);
std::string_view take_last_character(std::string_view& text);
size_t count_characters(std::string_view text);

// How many bytes at the start of `text` are well formed.
size_t valid_utf8_size(std::string_view text);
int32_t decode_character(std::string_view character);
std::string encode_character(int32_t code);

bool is_space(int32_t code);
bool is_line_break(int32_t code);
bool is_printable(int32_t code);
bool is_letter(int32_t code);
bool is_decimal(int32_t code);
bool is_digit(int32_t code);
bool is_numeric(int32_t code);
bool is_upper(int32_t code);
bool is_lower(int32_t code);
bool is_cased(int32_t code);

// A character may become several: ß in upper case is SS.
std::string to_upper(int32_t code);
std::string to_lower(int32_t code);
std::string to_title(int32_t code);
std::string to_folded(int32_t code);

std::string_view skip_leading_space(std::string_view text);
std::string_view skip_trailing_space(std::string_view text);

}  // namespace onset::jinja
