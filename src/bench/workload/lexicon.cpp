#include "bench/workload/lexicon.h"

#include <algorithm>

#include "bench/workload/input/text_file.h"
#include "text/tokenizer.h"

namespace onset::bench {
namespace {

constexpr std::string_view kCommonWords =
    "time year people way day man thing life child world school state family group country problem hand part "
    "place case week company system program work number night point home water room mother area money story "
    "fact month lot right study book eye job word side kind head house service friend father power hour game "
    "line end member law car city name team minute idea body back parent face level office door health "
    "person "
    "art war history party result change reason girl moment air force foot age policy music market sense "
    "plan "
    "good new first last long great little own other old big high small large next early young few public "
    "bad "
    "same able free full real best sure low late hard open red green blue black white dark light cold hot "
    "make go know take see come think look want give use find tell ask seem feel try leave call keep let "
    "begin "
    "help show hear play run move live bring write sit stand pay meet set learn lead watch follow stop "
    "create "
    "read spend grow walk win offer love buy wait serve send build stay fall cut reach pass sell pull break "
    "tree river stone field road ship star moon sun rain wind fire snow sea land bird fish horse dog cat "
    "gold "
    "table wall window floor paper letter song voice sound color food wood glass box ball ring key map page "
    "north south east west under over after before again always never often here there now then with from ";

// Fewer would make prompts repeat.
constexpr size_t kFewestWords = 16;

bool is_plain_word(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), is_letter);
}

bool spans_words(std::string_view token) {
  const auto ends_word = [](char left, char right) { return is_letter(left) && right == ' '; };
  return std::adjacent_find(token.begin(), token.end(), ends_word) != token.end();
}

// For a vocabulary with hardly any whole words.
Lexicon letter_lexicon() {
  Lexicon lexicon;
  for (char letter = 'a'; letter <= 'z'; ++letter) lexicon.openers.emplace_back(1, letter);
  lexicon.followers = lexicon.openers;
  lexicon.words_may_merge = true;
  return lexicon;
}

}  // namespace

Lexicon common_lexicon() {
  Lexicon lexicon;
  for (std::string_view rest = kCommonWords; !rest.empty(); rest.remove_prefix(rest.find(' ') + 1)) {
    const std::string& word = lexicon.openers.emplace_back(rest.substr(0, rest.find(' ')));
    lexicon.followers.push_back(" " + word);
  }
  return lexicon;
}

Lexicon tokenizer_lexicon(const Tokenizer& tokenizer) {
  const auto encode = [&](std::string_view text) { return tokenizer.encode(text, false).or_throw(); };
  const size_t lead_tokens = encode("a").size();
  Lexicon lexicon;
  for (TokenId token = 0; token < tokenizer.vocab_size(); ++token) {
    const std::string_view bytes = tokenizer.token_bytes(token);
    if (tokenizer.is_special(token) || bytes.empty()) continue;
    lexicon.words_may_merge |= spans_words(bytes);
    const bool has_space = bytes.front() == ' ';
    const std::string_view word = bytes.substr(has_space ? 1 : 0);
    if (!is_plain_word(word)) continue;
    // Where the tokenizer puts a space before the text, it is the spaced tokens that open one.
    if (encode(word) == std::vector{token}) lexicon.openers.emplace_back(word);
    if (!has_space) continue;
    const std::vector<TokenId> tokens = encode("a" + std::string(bytes));
    if (tokens.size() == lead_tokens + 1 && tokens.back() == token) lexicon.followers.emplace_back(bytes);
  }
  return std::min(lexicon.openers.size(), lexicon.followers.size()) < kFewestWords ? letter_lexicon()
                                                                                   : lexicon;
}

}  // namespace onset::bench
