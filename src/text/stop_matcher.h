#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "text/tokenizer/pair_map.h"

namespace onset {

// Watches a stream of bytes for any of some strings (Aho-Corasick), in time linear in both.
class StopMatcher {
 public:
  static constexpr int kNoMatch = -1;

  explicit StopMatcher(std::span<const std::string> stops);

  // The index of the longest string that ends with this byte, or kNoMatch.
  int advance(char byte) {
    state_ = follow(state_, byte);
    return nodes_[state_].match;
  }
  // How many of the latest bytes more text could make part of a match.
  size_t open_bytes() const { return nodes_[state_].open_bytes; }

 private:
  struct Node {
    uint32_t fallback = 0;  // The longest proper suffix that is also a node.
    uint32_t open_bytes = 0;
    int match = kNoMatch;
  };

  uint32_t follow(uint32_t node, unsigned char byte) const;

  tokenizer::PairMap<uint32_t> children_;
  std::vector<Node> nodes_ = std::vector<Node>(1);  // A trie. Node 0 is the root.
  uint32_t state_ = 0;
};

}  // namespace onset
