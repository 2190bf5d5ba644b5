#include "base/error.h"

#include <cstdio>
#include <cstdlib>

namespace onset {

void check_failed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "onset: internal check failed at {}:{}: {}\n", file, line, condition);
  std::abort();
}

}  // namespace onset
