#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "contract/token.h"

namespace onset::tokenizer {

inline constexpr TokenId kNoToken = -1;
inline constexpr TokenId kMaxVocabularySize = 1 << 22;

// A string for each token id, in one buffer. A view lasts until the next set().
class TokenStrings {
 public:
  void set(TokenId token, std::string_view text);
  // Empty for an id that has none.
  std::string_view operator[](TokenId token) const {
    if (token < 0 || token >= size()) return {};
    return {bytes_.data() + spans_[token].offset, spans_[token].size};
  }
  TokenId size() const { return static_cast<TokenId>(spans_.size()); }

 private:
  struct Span {
    uint32_t offset = 0;
    uint32_t size = 0;
  };

  std::string bytes_;
  std::vector<Span> spans_;
};

// Every token's name, and an index of the model's own.
class Vocabulary {
 public:
  explicit Vocabulary(size_t model_token_count);

  void add_model_token(std::string_view name, TokenId token);
  // Gives the next id to a token that the model never yields, so find() does not see it.
  TokenId append(std::string_view name);

  // kNoToken if the model lacks it.
  TokenId find(std::string_view name) const { return index_[locate(name)]; }
  std::string_view name(TokenId token) const { return names_[token]; }
  TokenId size() const { return names_.size(); }

 private:
  size_t locate(std::string_view name) const;

  TokenStrings names_;
  std::vector<TokenId> index_;
};

}  // namespace onset::tokenizer
