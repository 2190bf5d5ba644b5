#include "text/tokenizer/vocabulary.h"

#include <bit>
#include <functional>

namespace onset::tokenizer {

void TokenStrings::set(TokenId token, std::string_view text) {
  if (token >= size()) spans_.resize(token + 1);
  spans_[token] = {static_cast<uint32_t>(bytes_.size()), static_cast<uint32_t>(text.size())};
  bytes_ += text;
}

Vocabulary::Vocabulary(size_t model_token_count)
    : index_(std::bit_ceil(2 * model_token_count + 1), kNoToken) {}

void Vocabulary::add_model_token(std::string_view name, TokenId token) {
  names_.set(token, name);
  index_[locate(name)] = token;
}

TokenId Vocabulary::append(std::string_view name) {
  const TokenId token = size();
  names_.set(token, name);
  return token;
}

size_t Vocabulary::locate(std::string_view name) const {
  const size_t mask = index_.size() - 1;
  size_t slot = std::hash<std::string_view>{}(name)&mask;
  while (index_[slot] != kNoToken && names_[index_[slot]] != name) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace onset::tokenizer
