#include "text/text_stream.h"

#include <gmock/gmock.h>

#include <random>

#include "text/tokenizer/unicode.h"
#include "unit/text/small_tokenizer.h"

namespace onset {
namespace {

constexpr TokenId kAb = 257;
constexpr TokenId kAbc = 258;
constexpr TokenId kAbcd = 259;

const Tokenizer& letters() {
  static const auto tokenizer = small_tokenizer(
      {{"a", "b"}, {"ab", "c"}, {"abc", "d"}, {"b", "a"}, {"ba", "a"}, {"\xA9", "a"}, {"b", "\xC3"}});
  return *tokenizer;
}

struct Streamed {
  std::vector<std::string> pieces;  // One for each token taken, and one from finish().
  std::optional<std::string> stop;

  bool operator==(const Streamed&) const = default;
  friend void PrintTo(const Streamed& streamed, std::ostream* out) {
    *out << testing::PrintToString(streamed.pieces) << " stop: " << streamed.stop.value_or("none");
  }
};

Streamed run_stream(const std::vector<TokenId>& tokens, const TextStreamOptions& options) {
  TextStream stream(letters(), {}, options);
  Streamed result;
  for (size_t i = 0; i < tokens.size() && !stream.matched_stop(); ++i) {
    stream.push(tokens[i], result.pieces.emplace_back());
  }
  stream.finish(result.pieces.emplace_back());
  if (stream.matched_stop()) result.stop = *stream.matched_stop();
  return result;
}

// The same rules by brute force, for tokens that are whole characters.
Streamed plain_stream(const std::vector<TokenId>& tokens, const TextStreamOptions& options) {
  Streamed result;
  std::string text;
  size_t sent = 0;
  for (int count = 1; count <= std::ssize(tokens) && !result.stop; ++count) {
    const size_t old_size = text.size();
    text = letters().decode(std::span(tokens).first(count), true);
    size_t end = text.size();
    for (size_t begin = 0; begin < text.size() && !result.stop; ++begin) {
      const std::string rest = text.substr(begin);
      for (const std::string& stop : options.stop) {
        if (stop.size() > rest.size() && stop.starts_with(rest)) end = std::min(end, begin);
        const bool counts =
            count > options.min_tokens && begin + stop.size() > old_size && rest.starts_with(stop);
        if (counts && (!result.stop || stop.size() < result.stop->size())) result.stop = stop;
      }
      if (result.stop) end = begin + (options.include_stop ? result.stop->size() : 0);
    }
    result.pieces.push_back(text.substr(sent, end - sent));
    sent = end;
  }
  result.pieces.push_back(result.stop ? "" : text.substr(sent));
  return result;
}

TEST(TextStream, AStopMaySpanTokensOrEndInsideOne) {
  EXPECT_EQ(run_stream({'x', 'y', kAbc, 'z'}, {.stop = {"yab"}}), (Streamed{{"x", "", "", ""}, "yab"}));
  EXPECT_EQ(run_stream({'y', kAbc}, {.stop = {"yab"}, .include_stop = true}),
            (Streamed{{"", "yab", ""}, "yab"}));
}

TEST(TextStream, HeldTextGoesOutWhenTheStopFailsOrTheStreamEnds) {
  EXPECT_EQ(run_stream({kAb, 'x', kAb}, {.stop = {"abc"}}), (Streamed{{"", "abx", "", "ab"}, {}}));
}

TEST(TextStream, TheStopThatBeginsFirstWins) {
  EXPECT_EQ(run_stream({kAbcd}, {.stop = {"bc", "abcd"}}), (Streamed{{"", ""}, "abcd"}));
}

TEST(TextStream, AStopWithinMinTokensDoesNotCount) {
  EXPECT_EQ(run_stream({kAb, 'a', 'b'}, {.stop = {"ab"}, .min_tokens = 2}),
            (Streamed{{"ab", "", "", ""}, "ab"}));
}

TEST(TextStream, ASpecialTokenCanStopOnlyWhenShown) {
  EXPECT_EQ(run_stream({kEndToken}, {.stop = {"<end>"}}), (Streamed{{"", ""}, {}}));
  EXPECT_EQ(run_stream({kEndToken}, {.stop = {"<end>"}, .skip_special_tokens = false}),
            (Streamed{{"", ""}, "<end>"}));
}

TEST(TextStream, ACharacterWaitsForItsLastByte) {
  EXPECT_EQ(run_stream({0xF0, 0x9F, 0x99, 0x82, 0xF0, 0x9F}, {.stop = {"🙃", "\x82"}}),
            (Streamed{{"", "", "", "🙂", "", "", "\uFFFD"}, {}}));
}

TEST(TextStream, TakesALongStopThatAlmostMatchesEverywhere) {
  constexpr size_t kCount = 100'000;
  TextStream stream(letters(), {}, {.stop = {repeated("a", kCount) + "b"}});
  std::string out;
  for (size_t i = 0; i < 3 * kCount; ++i) stream.push('a', out);
  stream.push('b', out);
  EXPECT_TRUE(stream.matched_stop());
  EXPECT_EQ(out.size(), 2 * kCount);
}

TEST(TextStream, SendsExactlyWhatBruteForceAllows) {
  const std::vector<TokenId> choices = {'a', 'a', 'b', 'c', kEndToken, kAb, kAbc, 260, 261};
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    TextStreamOptions options{.stop = std::vector<std::string>(random() % 4),
                              .include_stop = random() % 2 == 0,
                              .min_tokens = static_cast<int>(random() % 2 * (random() % 8))};
    for (std::string& stop : options.stop) {
      stop.resize(1 + random() % 6);
      for (char& letter : stop) letter = "aabbc"[random() % 5];
    }
    std::vector<TokenId> tokens(random() % 12);
    for (TokenId& token : tokens) token = choices[random() % choices.size()];
    ASSERT_EQ(run_stream(tokens, options), plain_stream(tokens, options)) << "seed " << seed;
  }
}

TEST(TextStream, PiecesOfAnyBytesAreValidAndJoinToTheWholeText) {
  const std::vector<TokenId> choices = {'a',  0xC3, 0xA9, 0xA8, 0xE0, 0xED, 0xF0,
                                        0xF4, 0x80, 0x9F, 0xFF, 262,  263,  999};
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    std::vector<TokenId> tokens(random() % 16);
    for (TokenId& token : tokens) token = choices[random() % choices.size()];
    const std::string stop = std::array{"é", "éa", "\uFFFD\uFFFDa", "b\uFFFD"}[seed % 4];
    std::string joined;
    for (const std::string& piece : run_stream(tokens, {.stop = {stop}}).pieces) {
      ASSERT_TRUE(tokenizer::is_valid_utf8(piece)) << "seed " << seed;
      joined += piece;
    }
    const std::string whole = letters().decode(tokens, true);
    ASSERT_EQ(joined, whole.substr(0, whole.find(stop))) << "seed " << seed;
  }
}

}  // namespace
}  // namespace onset
