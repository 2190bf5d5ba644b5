#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "text/tokenizer/pair_map.h"

namespace onset {

// Finds any of some strings in streams of bytes (Aho-Corasick), in time linear in both. It never changes, so
// streams may share it, each with a State of its own.
class StopMatcher {
 public:
  using State = uint32_t;  // 0 at the start of a stream.
  static constexpr int kNoMatch = -1;

  explicit StopMatcher(std::span<const std::string> stops);

  State follow(State node, unsigned char byte) const;
  // The index of the longest string that ends with the latest byte, or kNoMatch.
  int match(State node) const { return nodes_[node].match; }
  // How many of the latest bytes more text could make part of a match.
  size_t open_bytes(State node) const { return nodes_[node].open_bytes; }

 private:
  struct Node {
    uint32_t fallback = 0;  // The longest proper suffix that is also a node.
    uint32_t open_bytes = 0;
    int match = kNoMatch;
  };

  tokenizer::PairMap<uint32_t> children_;
  std::vector<Node> nodes_ = std::vector<Node>(1);  // A trie. Node 0 is the root.
};

}  // namespace onset
