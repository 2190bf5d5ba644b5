#pragma once

#include <cstdint>

namespace onset::api {

// For seeds and reply ids, not for secrets. Any thread may call it.
uint64_t random_bits();

}  // namespace onset::api
