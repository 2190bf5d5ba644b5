#include "api/random.h"

#include <random>

namespace onset::api {

uint64_t random_bits() {
  // The device is too slow in a virtual machine to ask on every request.
  thread_local std::mt19937_64 generator = [] {
    std::random_device device;
    return std::mt19937_64(uint64_t{device()} << 32 | device());
  }();
  return generator();
}

}  // namespace onset::api
