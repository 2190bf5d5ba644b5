#include "text/tokenizer/regex_syntax.h"

#include <cctype>

#include "base/error.h"
#include "text/tokenizer/setting.h"
#include "text/tokenizer/unicode.h"

namespace onset::tokenizer {
namespace {

// PCRE2's own \s also takes U+180E.
constexpr std::string_view kSpaces =
    R"(\t-\r\x20\x85\xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})";

class SyntaxRewriter {
 public:
  SyntaxRewriter(std::string_view pattern, RecentCharacters recent) : rest_(pattern), recent_(recent) {}

  std::string rewrite() && {
    while (!rest_.empty()) {
      if (rest_[0] == '\\' && rest_.size() > 1) {
        escape();
      } else if (in_class_) {
        class_member();
      } else if (rest_[0] == '[') {
        open_class();
      } else if (rest_[0] == '{') {
        brace();
      } else if (rest_.starts_with("(?") || rest_.starts_with("(*")) {
        open_group();
      } else {
        out_ += take(1);
      }
    }
    return std::move(out_);
  }

 private:
  [[noreturn]] static void refuse(std::string_view construct) {
    fail(ErrorCode::kUnsupported, "it uses {}", excerpt(construct));
  }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void open_class() {
    out_ += take(rest_.starts_with("[^") ? 2 : 1);
    if (rest_.starts_with(']')) out_ += take(1);
    in_class_ = true;
  }

  void class_member() {
    if (rest_[0] == '[') refuse("[ inside a class");
    if (rest_.starts_with("&&")) refuse("&&");
    in_class_ = rest_[0] != ']';
    out_ += take(1);
  }

  void open_group() {
    for (const std::string_view opening : {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"}) {
      if (rest_.starts_with(opening)) {
        out_ += take(opening.size());
        return;
      }
    }
    refuse(rest_.substr(0, 2 + (rest_.size() > 2 ? character_size(rest_[2]) : 0)));
  }

  void brace() {
    const size_t close = rest_.find_first_not_of("0123456789,", 1);
    if (close == std::string_view::npos || rest_[close] != '}') {
      out_ += take(1);
      return;
    }
    // To Oniguruma, {n,m}+ and {n}? repeat the repeat, and {,m} starts at zero.
    const std::string_view count = take(close + 1);
    const bool is_exact = count.find(',') == std::string_view::npos;
    if (rest_.starts_with('+') || (is_exact && rest_.starts_with('?'))) refuse(std::string(count) + rest_[0]);
    out_ += count.starts_with("{,") && count.size() > 3 ? fmt::format("{{0{}", count.substr(1))
                                                        : std::string(count);
  }

  void escape() {
    const std::string_view sequence = take(1 + character_size(rest_[1]));
    const char letter = sequence[1];
    switch (letter) {
      case 's':
      case 'S': return character_set(kSpaces, letter == 'S', "White_Space");
      case 'd':
      case 'D': return category("Nd", letter == 'D');
      case 'p':
      case 'P': return property(letter == 'P');
      case 'u': out_ += fmt::format("\\x{{{}}}", take(4)); return;
      case 'v': out_ += "\\x0B"; return;
      case 'x':
        // Without braces, Oniguruma reads a byte, which from 0x80 on is not a character.
        if (!rest_.empty() && rest_[0] != '{' && rest_[0] > '7') refuse("\\x80 or above without braces");
        out_ += sequence;
        if (rest_.starts_with('{')) out_ += take(rest_.find('}'));
        return;
      default:
        const bool is_shared = std::string_view("tnrfaeAzZ").find(letter) != std::string_view::npos;
        if (std::isalnum(static_cast<unsigned char>(letter)) && !is_shared) refuse(sequence);
        out_ += sequence;
    }
  }

  void property(bool negated) {
    const size_t close = rest_.find('}');
    if (!rest_.starts_with('{') || close == std::string_view::npos) refuse("\\p without a name in braces");
    std::string_view name = take(close + 1).substr(1, close - 1);
    if (name.starts_with('^')) {
      name.remove_prefix(1);
      negated = !negated;
    }
    const bool is_category = (name.size() == 1 || (name.size() == 2 && name[1] >= 'a')) &&
                             std::string_view("LMNPSZ").find(name[0]) != std::string_view::npos;
    if (!is_category && name != "Cc" && name != "Cf") refuse(fmt::format("\\p{{{}}}", name));
    category(name, negated);
  }

  void category(std::string_view name, bool negated) {
    std::string members = fmt::format("\\p{{{}}}", name);
    if (recent_ == RecentCharacters::kAsPcre2Knows) {
      out_ += negated ? fmt::format("\\P{{{}}}", name) : members;
      return;
    }
    for (const CategoryRange& range : recent_characters()) {
      if (!range.category.starts_with(name)) continue;
      members += fmt::format("\\x{{{:X}}}-\\x{{{:X}}}", uint32_t{range.first}, uint32_t{range.last});
    }
    character_set(members, negated, name);
  }

  void character_set(std::string_view members, bool negated, std::string_view property_name) {
    if (!in_class_) {
      out_ += fmt::format("[{}{}]", negated ? "^" : "", members);
    } else if (!negated) {
      out_ += members;
    } else if (property_name == "White_Space") {
      out_ += "\\P{White_Space}";
    } else {
      refuse(fmt::format("\\P{{{}}} inside a class", property_name));
    }
  }

  std::string_view rest_;
  RecentCharacters recent_;
  bool in_class_ = false;
  std::string out_;
};

}  // namespace

std::string to_pcre2_syntax(std::string_view pattern, RecentCharacters recent) {
  return SyntaxRewriter(pattern, recent).rewrite();
}

}  // namespace onset::tokenizer
