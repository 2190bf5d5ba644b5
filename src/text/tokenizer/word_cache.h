#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "contract/token.h"

namespace onset::tokenizer {

// The tokens of recent short words. Each thread has its own, of 1 MiB, which serves every model.
class WordCache {
 public:
  // One cache line. A newer word simply takes the place of an older one.
  class alignas(64) Entry {
   public:
    bool holds(uint32_t model, std::string_view word) const {
      return model_ == model && word == std::string_view(word_.data(), word_size_);
    }
    std::span<const TokenId> tokens() const { return {tokens_.data(), token_count_}; }

    void store(uint32_t model, std::string_view word, std::span<const TokenId> tokens) {
      if (word.size() > word_.size() || tokens.size() > tokens_.size()) return;
      model_ = model;
      word_size_ = static_cast<uint8_t>(word.size());
      token_count_ = static_cast<uint8_t>(tokens.size());
      std::copy(word.begin(), word.end(), word_.begin());
      std::copy(tokens.begin(), tokens.end(), tokens_.begin());
    }

   private:
    uint32_t model_ = 0;
    uint8_t word_size_ = 0;
    uint8_t token_count_ = 0;
    std::array<char, 26> word_{};
    std::array<TokenId, 8> tokens_{};
  };
  static_assert(sizeof(Entry) == 64);

  static WordCache& of_this_thread() {
    thread_local WordCache cache;
    return cache;
  }

  Entry& entry_for(std::string_view word) { return entries_[std::hash<std::string_view>{}(word) % kEntries]; }

 private:
  static constexpr size_t kEntries = 1 << 14;

  std::vector<Entry> entries_ = std::vector<Entry>(kEntries);
};

}  // namespace onset::tokenizer
