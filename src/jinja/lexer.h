#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onset::jinja {

enum class TokenKind : uint8_t {
  kText,
  kOutputBegin,  // {{
  kOutputEnd,
  kTagBegin,  // {%
  kTagEnd,
  kName,
  kSymbol,
  kString,
  kInteger,
  kFloat,
  kEnd,
};

struct Token {
  TokenKind kind = TokenKind::kEnd;
  int line = 0;
  std::string text;  // A string has its escapes resolved. A number has no underscores.
};

// Applies white space control, with Jinja's trim_blocks and lstrip_blocks on. The last token is kEnd.
std::vector<Token> tokenize(std::string_view source);

[[noreturn]] void syntax_error(int line, std::string_view problem);

}  // namespace onset::jinja
