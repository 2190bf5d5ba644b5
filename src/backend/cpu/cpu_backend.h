#pragma once

#include <memory>

#include "backend/backend.h"
#include "base/thread_pool.h"

namespace onset::cpu {

struct Kernels;

// Runs `kernels` on the threads of `pool`, which must outlive it.
std::unique_ptr<Backend> make_cpu_backend(const Kernels& kernels, ThreadPool& pool);

}  // namespace onset::cpu
