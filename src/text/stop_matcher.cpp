#include "text/stop_matcher.h"

#include "base/error.h"

namespace onset {

StopMatcher::StopMatcher(std::span<const std::string> stops) {
  struct Cursor {
    int stop;
    uint32_t node;
  };
  std::vector<Cursor> cursors;
  for (int stop = 0; stop < std::ssize(stops); ++stop) {
    ONSET_CHECK(!stops[stop].empty());
    cursors.push_back({stop, 0});
  }
  // The trie grows a level at a time, so a new node's fallback, which is shallower, is already complete.
  for (uint32_t depth = 1; !cursors.empty(); ++depth) {
    for (Cursor& cursor : cursors) {
      const auto byte = static_cast<unsigned char>(stops[cursor.stop][depth - 1]);
      if (children_.find(cursor.node, byte) == nullptr) {
        const uint32_t fallback = depth == 1 ? 0 : follow(nodes_[cursor.node].fallback, byte);
        children_.at(cursor.node, byte) = nodes_.size();
        nodes_.push_back({fallback, nodes_[fallback].open_bytes, nodes_[fallback].match});
      }
      cursor.node = *children_.find(cursor.node, byte);
      if (depth == stops[cursor.stop].size()) {
        nodes_[cursor.node].match = cursor.stop;
      } else {
        nodes_[cursor.node].open_bytes = depth;
      }
    }
    std::erase_if(cursors, [&](const Cursor& cursor) { return depth == stops[cursor.stop].size(); });
  }
}

StopMatcher::State StopMatcher::follow(State node, unsigned char byte) const {
  for (;; node = nodes_[node].fallback) {
    if (const uint32_t* child = children_.find(node, byte)) return *child;
    if (node == 0) return 0;
  }
}

}  // namespace onset
