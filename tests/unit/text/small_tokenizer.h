#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/tokenizer.h"
#include "text/tokenizer/byte_alphabet.h"

namespace onset {

inline constexpr TokenId kEndToken = 256;

// Ids 0 to 255 are the bytes and 256 is the special "<end>". Each pair then makes one more token. `settings`
// is a JSON object whose members replace those of tokenizer.json.
inline std::unique_ptr<Tokenizer> small_tokenizer(
    const std::vector<std::pair<std::string, std::string>>& pairs, std::string_view settings = "{}") {
  Json file = parse_json(R"({
    "added_tokens": [{"content": "<end>", "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "vocab": {}, "merges": []}})")
                  .or_throw();
  file.update(parse_json(settings).or_throw());
  const auto add_token = [&file](const std::string& bytes) {
    Json& vocab = file["model"]["vocab"];
    vocab.emplace(tokenizer::to_byte_level(bytes), vocab.size());
  };
  for (int byte = 0; byte < 256; ++byte) add_token(std::string(1, static_cast<char>(byte)));
  add_token("<end>");
  for (const auto& [left, right] : pairs) {
    add_token(left + right);
    file["model"]["merges"].push_back(tokenizer::to_byte_level(left) + " " + tokenizer::to_byte_level(right));
  }

  std::string folder = testing::TempDir() + "onset-tokenizer-XXXXXX";
  ONSET_CHECK(mkdtemp(folder.data()) != nullptr);
  std::ofstream(folder + "/tokenizer.json") << to_text(file);
  Result<std::unique_ptr<Tokenizer>> loaded = Tokenizer::load(folder);
  std::filesystem::remove_all(folder);
  return std::move(loaded).or_throw();
}

inline std::string repeated(std::string_view unit, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += unit;
  return text;
}

}  // namespace onset
