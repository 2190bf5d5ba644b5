#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/arithmetic.h"

namespace onset::bench {

// The standard library's distributions and shuffle differ between its versions. These do not.
class Draws {
 public:
  explicit Draws(uint64_t seed) : state_(mix_bits(seed ^ 0x6472617773)) {}

  uint64_t below(uint64_t bound) { return mix_bits(state_++) % bound; }
  int between(int least, int most) { return least + static_cast<int>(below(most - least + 1)); }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t size = items.size(); size > 1; --size) std::swap(items[size - 1], items[below(size)]);
  }

 private:
  uint64_t state_;
};

}  // namespace onset::bench
