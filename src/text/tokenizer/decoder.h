#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/setting.h"
#include "text/tokenizer/utf8_assembler.h"
#include "text/tokenizer/vocabulary.h"

namespace onset::tokenizer {

// The bytes of each token, worked out once. It borrows the vocabulary, and any thread may use it.
class Decoder {
 public:
  Decoder(const Setting& decoder, const Vocabulary& vocabulary, std::span<const AddedToken> added_tokens);

  std::string_view bytes(TokenId token) const { return bytes_[token]; }
  bool is_special(TokenId token) const { return token >= 0 && token < bytes_.size() && special_[token]; }

 private:
  friend class Detokenizer;

  // How far the steps so far have gone. It limits those that may follow.
  enum class Stage { kNames, kBytes, kFused };

  void add_step(const Setting& step, Stage& stage);
  std::string spell(TokenId token, bool is_first) const;

  const Vocabulary& vocabulary_;
  std::vector<std::function<void(std::string& token, bool is_first)>> steps_;
  BrokenCharacter broken_ = BrokenCharacter::kOneReplacement;
  // Up to `strip_count_` of this character are dropped from the start of a text.
  std::string strip_character_;
  int strip_count_ = 0;
  std::unordered_map<TokenId, std::string> respelt_;  // Added tokens that the normalizer changes.
  TokenStrings bytes_;
  std::vector<bool> special_;
};

// Turns one sequence of tokens into valid UTF-8, as they come. It borrows the decoder.
class Detokenizer {
 public:
  Detokenizer(const Decoder& decoder, bool skip_special_tokens);

  // Goes on as after the text of `prompt`, but between characters. Call it before push().
  void continue_after(std::span<const TokenId> prompt);
  void push(TokenId token, std::string& out);
  void finish(std::string& out);

 private:
  void strip_start(std::string& out, size_t start);

  const Decoder& decoder_;
  bool skip_special_tokens_;
  bool is_first_ = true;
  int strip_count_;
  Utf8Assembler assembler_;
};

}  // namespace onset::tokenizer
