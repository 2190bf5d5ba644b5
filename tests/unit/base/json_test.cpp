#include "base/json.h"

#include <gmock/gmock.h>

#include "base/log.h"

namespace onset {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Json, KeepsKeyOrderAndTheLastOfEqualKeys) {
  const auto json = parse_json("\xEF\xBB\xBF{\"b\": 1,\r\n \"a\": [true, null, {}], \"b\": {\"c\": -2.5}}");
  EXPECT_EQ(to_text(*json), R"({"b":{"c":-2.5},"a":[true,null,{}]})");
}

TEST(Json, RefusesNestingPastTheLimit) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(parse_json(nested(kMaxJsonDepth)).ok());
  EXPECT_THAT(parse_json(nested(kMaxJsonDepth + 1)).error().message, HasSubstr("128 levels"));
}

TEST(Json, ErrorsGiveThePlaceButNotTheInput) {
  const std::string message = parse_json("{\n\"a\": \"secret\xff\"}").error().message;
  EXPECT_THAT(message, HasSubstr("line 2"));
  EXPECT_THAT(message, Not(HasSubstr("secret")));
}

TEST(Json, BrokenUtf8IsWrittenAsTheReplacementCharacter) { EXPECT_EQ(to_text(Json("a\xff")), "\"a\uFFFD\""); }

TEST(Log, ControlCharactersStayText) { EXPECT_EQ(log::printable("a\n\x1b[2Jé"), "a\\x0a\\x1b[2Jé"); }

}  // namespace
}  // namespace onset
