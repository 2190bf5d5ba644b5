#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace onset::tokenizer {

// A flat hash table whose keys are two numbers below 2^31.
template <class Value>
class PairMap {
 public:
  void reserve(size_t count) {
    while (count > capacity()) --shift_;
    if (slot_count() == slots_.size()) return;
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slot_count()));
    for (const Slot& slot : old) {
      if (slot.key != kEmpty) slots_[locate(slot.key)] = slot;
    }
  }

  // Adds a zero value if the key is new. The reference lasts until the next call.
  Value& at(uint32_t first, uint32_t second) {
    reserve(size_ + 1);
    Slot& slot = slots_[locate(key_of(first, second))];
    if (slot.key == kEmpty) ++size_;
    slot.key = key_of(first, second);
    return slot.value;
  }

  const Value* find(uint32_t first, uint32_t second) const {
    const Slot& slot = slots_[locate(key_of(first, second))];
    return slot.key == kEmpty ? nullptr : &slot.value;
  }

  void prefetch(uint32_t first, uint32_t second) const {
    __builtin_prefetch(&slots_[home_of(key_of(first, second))]);
  }

 private:
  static constexpr uint64_t kEmpty = UINT64_MAX;

  struct Slot {
    uint64_t key = kEmpty;
    Value value{};
  };

  static uint64_t key_of(uint32_t first, uint32_t second) { return uint64_t{first} << 32 | second; }
  size_t home_of(uint64_t key) const { return (key ^ key >> 19) * 0x9E3779B97F4A7C15 >> shift_; }
  size_t slot_count() const { return size_t{1} << (64 - shift_); }
  size_t capacity() const { return slot_count() * 5 / 8; }

  size_t locate(uint64_t key) const {
    size_t index = home_of(key);
    while (slots_[index].key != key && slots_[index].key != kEmpty) index = (index + 1) & (slots_.size() - 1);
    return index;
  }

  int shift_ = 63;
  size_t size_ = 0;
  std::vector<Slot> slots_ = std::vector<Slot>(2);
};

}  // namespace onset::tokenizer
