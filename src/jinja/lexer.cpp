#include "jinja/lexer.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "jinja/heap.h"
#include "jinja/unicode.h"

namespace onset::jinja {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

// Jinja reads every kind of line end as "\n", and drops the last one.
std::string normalize_source(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Consumes the end of a tag or comment, and the white space that it swallows.
bool consume_tag_end(std::string_view& text, std::string_view end) {
  const char control = text.starts_with('-') || text.starts_with('+') ? text[0] : '\0';
  std::string_view rest = text.substr(control != 0 ? 1 : 0);
  if (!consume(rest, end) || (control == '+' && end == "}}")) return false;
  if (control == '-') rest = skip_leading_space(rest);
  if (control == 0 && end != "}}") consume(rest, "\n");
  text = rest;
  return true;
}

// Consumes `{% word`, and the white space after it.
bool consume_tag_start(std::string_view& text, std::string_view word) {
  std::string_view rest = text;
  if (!consume(rest, "{%-") && !consume(rest, "{%+") && !consume(rest, "{%")) return false;
  rest = skip_leading_space(rest);
  if (!consume(rest, word)) return false;
  text = skip_leading_space(rest);
  return true;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      size_t open = rest_.find('{');
      while (open != rest_.npos && rest_.substr(open + 1, 1).find_first_of("{%#") != 0) {
        open = rest_.find('{', open + 1);
      }
      read_text(std::min(open, rest_.size()));
      if (rest_.starts_with("{#")) {
        read_comment();
      } else if (!rest_.empty() && !read_raw()) {
        read_tag();
      }
    }
    add(TokenKind::kEnd, "");
    return std::move(tokens_);
  }

 private:
  size_t offset() const { return source_.size() - rest_.size(); }

  int line() {
    for (; counted_ < offset(); ++counted_) line_ += source_[counted_] == '\n';
    return line_;
  }

  void add(TokenKind kind, std::string_view text) { tokens_.push_back({kind, line(), std::string(text)}); }

  // Reads `size` bytes, less the white space that the tag after them strips.
  void read_text(size_t size) {
    std::string_view text = rest_.substr(0, size);
    const std::string_view tag = rest_.substr(size, 3);
    const char control = tag.size() == 3 ? tag[2] : '\0';
    if (control == '-') {
      text = skip_trailing_space(text);
    } else if (control != '+' && !tag.empty() && !tag.starts_with("{{")) {
      const size_t line_start = text.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || offset() == 0 || source_[offset() - 1] == '\n';
      if (starts_line && skip_leading_space(text.substr(line_start)).empty())
        text = text.substr(0, line_start);
    }
    if (!text.empty()) add(TokenKind::kText, text);
    rest_.remove_prefix(size);
  }

  void skip_opening() {
    rest_.remove_prefix(2);
    if (!consume(rest_, "-")) consume(rest_, "+");
  }

  void read_comment() {
    skip_opening();
    const size_t end = rest_.find("#}");
    if (end == rest_.npos) syntax_error(line(), "a comment is never closed");
    const bool controlled = end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+');
    rest_.remove_prefix(end - (controlled ? 1 : 0));
    consume_tag_end(rest_, "#}");
  }

  bool read_raw() {
    std::string_view body = rest_;
    if (!consume_tag_start(body, "raw")) return false;
    // Unlike other tags, this one keeps the line end after it.
    if (!consume(body, "%}") && !(body.starts_with('-') && consume_tag_end(body, "%}"))) return false;
    rest_ = body;
    for (size_t open = body.find("{%"); open != body.npos; open = body.find("{%", open + 1)) {
      std::string_view after = body.substr(open);
      if (consume_tag_start(after, "endraw") && consume_tag_end(after, "%}")) {
        read_text(open);
        rest_ = after;
        return true;
      }
    }
    syntax_error(line(), "'raw' has no 'endraw'");
  }

  void read_tag() {
    const bool is_output = rest_.starts_with("{{");
    const std::string_view end = is_output ? "}}" : "%}";
    const int first_line = line();
    add(is_output ? TokenKind::kOutputBegin : TokenKind::kTagBegin, rest_.substr(0, 2));
    skip_opening();
    int open_braces = 0;
    while (true) {
      rest_ = skip_leading_space(rest_);
      if (rest_.empty()) syntax_error(first_line, fmt::format("a tag is never closed with '{}'", end));
      const int last_line = line();
      if (open_braces <= 0 && consume_tag_end(rest_, end)) {
        tokens_.push_back(
            {is_output ? TokenKind::kOutputEnd : TokenKind::kTagEnd, last_line, std::string(end)});
        return;
      }
      open_braces += (rest_[0] == '{') - (rest_[0] == '}');
      read_token();
    }
  }

  void read_token() {
    if (next_is(0, kDecimalDigits)) return read_number();
    if (next_is(0, "'\"")) return read_string();
    size_t size = 0;
    for (std::string_view ahead = rest_; !ahead.empty(); size = rest_.size() - ahead.size()) {
      const int32_t code = decode_character(take_character(ahead));
      if (code != '_' && !is_letter(code) && !is_decimal(code)) break;
    }
    const TokenKind kind = size > 0 ? TokenKind::kName : TokenKind::kSymbol;
    if (kind == TokenKind::kSymbol) size = symbol_size();
    add(kind, rest_.substr(0, size));
    rest_.remove_prefix(size);
  }

  size_t symbol_size() {
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(pair)) return 2;
    }
    if (next_is(0, "+-*/%~[](){}<>=.:|,")) return 1;
    std::string_view ahead = rest_;
    syntax_error(line(), fmt::format("unexpected character '{}'", take_character(ahead)));
  }

  bool next_is(size_t ahead, std::string_view choices) const {
    return ahead < rest_.size() && choices.find(rest_[ahead]) != choices.npos;
  }

  // Moves `count` bytes and then a run of digits to `number`.
  void move_digits(std::string& number, size_t count, std::string_view digits) {
    number += rest_.substr(0, count);
    rest_.remove_prefix(count);
    for (; next_is(0, digits) || (next_is(0, "_") && next_is(1, digits)); rest_.remove_prefix(1)) {
      if (rest_[0] != '_') number += rest_[0];
    }
  }

  void read_number() {
    std::string number;
    if (next_is(0, "0") && next_is(1, "xXoObB")) {
      move_digits(number, 2, "0123456789abcdefABCDEF");
      return add(TokenKind::kInteger, number);
    }
    // In `rows.0.1` both numbers are subscripts.
    const bool may_be_float = source_[offset() - 1] != '.';
    move_digits(number, 0, kDecimalDigits);
    const size_t whole_digits = number.size();
    if (may_be_float && next_is(0, ".") && next_is(1, kDecimalDigits)) move_digits(number, 1, kDecimalDigits);
    const size_t marker = next_is(1, "+-") ? 2 : 1;
    if (may_be_float && next_is(0, "eE") && next_is(marker, kDecimalDigits)) {
      move_digits(number, marker, kDecimalDigits);
    }
    add(number.size() > whole_digits ? TokenKind::kFloat : TokenKind::kInteger, number);
  }

  void read_string() {
    const int first_line = line();
    const std::string_view quote = rest_.substr(0, 1);
    rest_.remove_prefix(1);
    std::string text;
    while (!consume(rest_, quote)) {
      if (rest_.size() < 2) syntax_error(first_line, "a string is never closed");
      if (consume(rest_, "\\")) {
        text += read_escape();
      } else {
        text += rest_[0];
        rest_.remove_prefix(1);
      }
    }
    tokens_.push_back({TokenKind::kString, first_line, std::move(text)});
  }

  std::string read_escape() {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (const size_t i = kLetters.find(rest_[0]); i != kLetters.npos) {
      rest_.remove_prefix(1);
      return {kMeanings[i]};
    }
    if (consume(rest_, "\n")) return "";
    const bool octal = next_is(0, "01234567");
    const size_t size = octal                 ? 3
                        : consume(rest_, "x") ? 2
                        : consume(rest_, "u") ? 4
                        : consume(rest_, "U") ? 8
                                              : 0;
    if (size == 0) return "\\";
    uint32_t code = 0;
    const char* end =
        std::from_chars(rest_.data(), rest_.data() + std::min(size, rest_.size()), code, octal ? 8 : 16).ptr;
    const size_t used = end - rest_.data();
    if ((!octal && used < size) || code > 0x10FFFF) syntax_error(line(), "a string has a broken escape");
    rest_.remove_prefix(used);
    return encode_character(static_cast<int32_t>(code));
  }

  std::string_view source_;
  std::string_view rest_;
  size_t counted_ = 0;  // How much of the source line_ accounts for.
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  const std::string text = normalize_source(source);
  if (const size_t valid = valid_utf8_size(text); valid < text.size()) {
    const auto lines_before = std::count(text.data(), text.data() + valid, '\n');
    syntax_error(static_cast<int>(lines_before) + 1, "the text is not UTF-8");
  }
  return Lexer(text).run();
}

void syntax_error(int line, std::string_view problem) { reject("line {}: {}", line, problem); }

}  // namespace onset::jinja
