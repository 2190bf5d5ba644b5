#pragma once

#include <cstddef>
#include <memory_resource>
#include <span>
#include <type_traits>
#include <unordered_map>

#include "base/error.h"
#include "jinja/limits.h"

namespace onset::jinja {

// Every fault of a template or of its input is kInvalid.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::kInvalid, format, std::forward<Args>(args)...);
}

// The memory and the budget of one rendering. Values are freed together at its end, so they need no
// destructors, a slice can point into its source, and neither cycles nor long chains are a danger.
class Heap {
 public:
  explicit Heap(const Limits& limits) : limits_(limits) {}

  void spend(uint64_t steps) {
    steps_ += steps;
    if (steps_ > limits_.steps) out_of_steps();
  }
  // The cost of searching, comparing or copying bytes in bulk.
  void spend_bytes(size_t bytes) { spend(bytes / 32); }
  // Counts memory that is held elsewhere.
  void charge(size_t bytes);
  void check_text_size(size_t bytes) const;

  void* allocate(size_t bytes);
  template <class T>
  std::span<T> array(size_t count) {
    T* first = static_cast<T*>(allocate(count * sizeof(T)));
    std::uninitialized_value_construct_n(first, count);
    return {first, count};
  }
  // The object's destructor never runs.
  template <class T, class... Args>
  T* make(Args&&... args) {
    return new (allocate(sizeof(T))) T{std::forward<Args>(args)...};
  }
  // `left` then `right`. Appending to the last result again and again takes linear time and memory in all.
  const void* join(std::span<const std::byte> left, std::span<const std::byte> right);

  // Counts a step and one level of recursion.
  class Level {
   public:
    explicit Level(Heap& heap) : heap_(heap) {
      heap.spend(1);
      if (heap.depth_ == heap.limits_.depth) heap.too_deep();
      ++heap.depth_;
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --heap_.depth_; }

   private:
    Heap& heap_;
  };

 private:
  [[noreturn]] void out_of_steps() const;
  [[noreturn]] void too_deep() const;

  Limits limits_;
  uint64_t steps_ = 0;
  size_t bytes_ = 0;
  int depth_ = 0;
  std::pmr::monotonic_buffer_resource memory_{4096};
  std::unordered_map<const std::byte*, std::span<std::byte>> room_after_;  // By the end of a joined buffer.
};

}  // namespace onset::jinja
