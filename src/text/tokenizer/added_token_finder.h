#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/pair_map.h"
#include "text/tokenizer/piece.h"

namespace onset::tokenizer {

// Finds added tokens in text: the leftmost, and of those the longest. Any thread may split.
class AddedTokenFinder {
 public:
  void add(const AddedToken& token);

  // Appends each token found to `out`, and in turn gives the text between them to `on_text`.
  void split(const Piece& piece, std::vector<TokenId>& out, const OnPiece& on_text) const;

 private:
  struct Match {
    const AddedToken* token = nullptr;
    size_t end = 0;
  };

  Match longest_at(std::string_view text, size_t begin) const;

  std::vector<AddedToken> tokens_;
  // A trie. Node 0 is the root.
  PairMap<uint32_t> children_;
  std::vector<int32_t> token_at_node_{-1};
  std::array<bool, 256> is_first_byte_{};
};

}  // namespace onset::tokenizer
