// Agreement with the `tokenizers` library is tested in tests/e2e/test_tokenizer*.py.
#include <gmock/gmock.h>

#include <thread>

#include "text/tokenizer/pattern.h"
#include "unit/text/small_tokenizer.h"

namespace onset {
namespace {

using testing::ElementsAre;

constexpr std::string_view kQwenSettings = R"json({
  "normalizer": {"type": "NFC"},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "behavior": "Isolated", "pattern": {"Regex":
      "[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
    {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}})json";

TEST(Tokenizer, MergesByRankThenFromTheLeft) {
  const auto tokenizer = small_tokenizer({{"b", "c"}, {"a", "b"}, {"a", "a"}});
  EXPECT_THAT(*tokenizer->encode("abc<end>aaa", true), ElementsAre('a', 257, kEndToken, 259, 'a'));
}

TEST(Tokenizer, DescribesTokensAndIgnoresIdsThatItLacks) {
  const auto tokenizer = small_tokenizer({{" ", "a"}});
  EXPECT_EQ(tokenizer->vocab_size(), 258);
  EXPECT_EQ(tokenizer->token_name(257), "Ġa");
  EXPECT_EQ(tokenizer->token_bytes(257), " a");
  EXPECT_EQ(tokenizer->token_bytes(0xE8), "\xE8");
  EXPECT_TRUE(tokenizer->is_special(kEndToken));
  for (const TokenId token : {-1, 258, INT32_MAX, INT32_MIN}) {
    EXPECT_EQ(tokenizer->token_name(token), "");
    EXPECT_EQ(tokenizer->token_bytes(token), "");
    EXPECT_FALSE(tokenizer->is_special(token));
    EXPECT_EQ(tokenizer->decode(std::vector<TokenId>{'a', token, 'b'}, false), "ab");
  }
}

TEST(Tokenizer, RefusesBrokenUtf8) {
  const auto tokenizer = small_tokenizer({});
  for (const char* text : {"a\xFF", "\xE8\xAA", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    const Result<std::vector<TokenId>> tokens = tokenizer->encode(text, true);
    ASSERT_FALSE(tokens.ok());
    EXPECT_EQ(tokens.error().code, ErrorCode::kInvalid);
  }
}

// Quadratic work on these would outlast any test run.
TEST(Tokenizer, TakesHugeRunsWithNoWordBreak) {
  const auto tokenizer = small_tokenizer({{"a", "a"}, {"aa", "aa"}, {" ", " "}}, kQwenSettings);
  constexpr size_t kCount = 1 << 18;
  EXPECT_EQ(*tokenizer->encode(repeated("a", kCount), true), std::vector<TokenId>(kCount / 4, 258));
  EXPECT_EQ(*tokenizer->encode(repeated(" ", kCount), true), std::vector<TokenId>(kCount / 2, 259));
  EXPECT_EQ(*tokenizer->encode(repeated("7", kCount), true), std::vector<TokenId>(kCount, '7'));
  const auto marks = tokenizer->encode(repeated("\u0301\u0323", kCount / 2), true);
  EXPECT_TRUE(tokenizer->decode(*marks, true) ==
              repeated("\u0323", kCount / 2) + repeated("\u0301", kCount / 2));
}

TEST(Tokenizer, ARepeatedGroupMayOutgrowTheDefaultRegexStack) {
  const auto pattern = tokenizer::Pattern::regex("(?:ab|c)+");
  EXPECT_EQ(pattern->replace_all(repeated("abc", 300'000) + "d", "#"), "#d");
}

TEST(Tokenizer, ThreadsAndTokenizersDoNotShareCachedWords) {
  const auto first = small_tokenizer({{"a", "b"}});
  const auto second = small_tokenizer({{"b", "c"}});
  const auto encode_in_turn = [&] {
    for (int round = 0; round < 200; ++round) {
      EXPECT_THAT(*first->encode("abc", true), ElementsAre(257, 'c'));
      EXPECT_THAT(*second->encode("abc", true), ElementsAre('a', 257));
    }
  };
  const std::jthread other(encode_in_turn);
  encode_in_turn();
}

}  // namespace
}  // namespace onset
