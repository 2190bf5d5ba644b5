#include "base/region.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/arithmetic.h"
#include "base/error.h"

namespace onset {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

}  // namespace

Region::Region(size_t bytes) : mapping_size_(bytes + kHugePageBytes), size_(bytes) {
  mapping_ = ::mmap(nullptr, mapping_size_, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping_ == MAP_FAILED) {
    fail(ErrorCode::kOverloaded, "cannot reserve {} MiB of memory; free some, or raise `ulimit -v`",
         bytes >> 20);
  }
  const auto address = reinterpret_cast<uintptr_t>(mapping_);
  data_ = static_cast<std::byte*>(mapping_) + (round_up(address, kHugePageBytes) - address);
  if (bytes >= kHugePageBytes) ::madvise(data_, bytes, MADV_HUGEPAGE);
}

Region& Region::operator=(Region&& other) noexcept {
  std::swap(mapping_, other.mapping_);
  std::swap(mapping_size_, other.mapping_size_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Region::~Region() {
  if (mapping_ != nullptr) ::munmap(mapping_, mapping_size_);
}

void Region::release(size_t offset, size_t bytes) {
  const size_t page = ::sysconf(_SC_PAGESIZE);
  const size_t start = round_up(offset, page);
  const size_t end = (offset + bytes) / page * page;
  if (start < end) ::madvise(data_ + start, end - start, MADV_DONTNEED);
}

}  // namespace onset
