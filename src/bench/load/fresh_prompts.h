// Keeps one run from warming the server's prefix cache for another. A few characters at the very start of a
// prompt are enough, because a cache matches from there.
#pragma once

#include <unordered_set>

#include "bench/workload/workload.h"

namespace onset::bench {

// `count` single requests with the sizes of the measured ones and other openings.
Workload warm_up_workload(const Workload& measured, int count);

class FreshPrompts {
 public:
  // Marks each session that opens as one in an earlier call did. A small file cannot help repeating itself.
  void refresh(Workload& workload);

 private:
  std::unordered_set<size_t> sent_;  // Hashes.
  int calls_ = 0;
};

}  // namespace onset::bench
