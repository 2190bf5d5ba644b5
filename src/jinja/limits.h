#pragma once

#include <cstddef>
#include <cstdint>

namespace onset::jinja {

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;
inline constexpr int kMaxSyntaxDepth = 128;    // Blocks and brackets inside each other.
inline constexpr int64_t kMaxRange = 100'000;  // As in Jinja's sandbox.

// What one rendering may use.
struct Limits {
  uint64_t steps = 100'000'000;  // One for a node evaluated, an item visited or a few bytes scanned.
  size_t memory_bytes = size_t{512} << 20;  // All values made, whether still in use or not.
  size_t text_bytes = size_t{64} << 20;     // The output, and any one string.
  int depth = 1000;                         // Statements, expressions and values being visited at once.
};

}  // namespace onset::jinja
