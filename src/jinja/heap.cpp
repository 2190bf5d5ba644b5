#include "jinja/heap.h"

#include <algorithm>

namespace onset::jinja {

void Heap::charge(size_t bytes) {
  if (bytes > limits_.memory_bytes - bytes_) {
    reject("rendering needs more than the limit of {} bytes of memory; shorten the input or fix the template",
           limits_.memory_bytes);
  }
  bytes_ += bytes;
}

void Heap::check_text_size(size_t bytes) const {
  if (bytes > limits_.text_bytes) {
    reject("text is longer than the limit of {} bytes; shorten the input or fix the template",
           limits_.text_bytes);
  }
}

void* Heap::allocate(size_t bytes) {
  constexpr size_t kAlignment = 8;
  charge(bytes);
  charge(kAlignment);
  return memory_.allocate(std::max<size_t>(bytes, 1), kAlignment);
}

const void* Heap::join(std::span<const std::byte> left, std::span<const std::byte> right) {
  constexpr size_t kWorthGrowing = 512;
  const bool grows = left.size() >= kWorthGrowing;
  size_t spare = grows ? kWorthGrowing : 0;
  if (const auto found = grows ? room_after_.find(left.data() + left.size()) : room_after_.end();
      found != room_after_.end()) {
    const std::span<std::byte> room = found->second;
    room_after_.erase(found);
    if (room.size() >= right.size()) {
      std::copy(right.begin(), right.end(), room.begin());
      room_after_[room.data() + right.size()] = room.subspan(right.size());
      return left.data();
    }
    spare = left.size();
  }
  const size_t size = left.size() + right.size();
  auto* joined = static_cast<std::byte*>(allocate(size + spare));
  std::copy(right.begin(), right.end(), std::copy(left.begin(), left.end(), joined));
  if (grows) room_after_[joined + size] = {joined + size, spare};
  return joined;
}

void Heap::out_of_steps() const {
  reject("rendering takes more than the limit of {} steps; shorten the input or fix the template",
         limits_.steps);
}

void Heap::too_deep() const {
  reject("calls or values nest deeper than the limit of {} levels; flatten the input or fix the template",
         limits_.depth);
}

}  // namespace onset::jinja
