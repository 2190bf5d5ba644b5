#pragma once

#include <memory>

#include "backend/backend.h"

namespace onset {

// Every operation as its definition, in plain loops on one thread. It is the oracle for the other back ends,
// and serves on CPUs that have no kernels.
std::unique_ptr<Backend> make_ref_backend();

}  // namespace onset
