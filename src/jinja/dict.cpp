#include <bit>
#include <functional>

#include "jinja/operators.h"
#include "jinja/value.h"

namespace onset::jinja {
namespace {

constexpr size_t kMaxUnhashedEntries = 16;

// Equal keys hash alike, so numbers go through double: 1, 1.0 and true are one key.
size_t hash_key(Heap& heap, Value key) {
  const Heap::Level level(heap);
  if (key.is(Kind::kString)) {
    heap.spend_bytes(key.text().size());
    return std::hash<std::string_view>{}(key.text());
  }
  if (key.is_number()) return std::hash<double>{}(key.as_double());
  if (key.is(Kind::kList) || key.is(Kind::kDict)) key.mismatch("a value that can be a dict's key");
  size_t hash = 0;
  if (key.is(Kind::kTuple)) {
    for (const Value item : key.items()) hash = hash * 31 + hash_key(heap, item);
  }
  return hash;
}

}  // namespace

Dict::Dict(Heap& heap, size_t capacity) : entries_(heap.array<Entry>(capacity)) {
  if (capacity > kMaxUnhashedEntries) slots_ = heap.array<uint32_t>(std::bit_ceil(2 * capacity));
}

Dict* Dict::make(Heap& heap, std::span<const Entry> entries) {
  Dict* dict = heap.make<Dict>(heap, entries.size());
  for (const Entry& entry : entries) dict->set(heap, entry.key, entry.value);
  return dict;
}

size_t Dict::locate(Heap& heap, Value key, size_t& slot) const {
  if (slots_.empty()) {
    if (!key.is(Kind::kString)) hash_key(heap, key);  // Refuses what cannot be a key.
    size_t position = 0;
    while (position < size_ && !equal(heap, entries_[position].key, key)) ++position;
    return position;
  }
  const size_t mask = slots_.size() - 1;
  for (slot = hash_key(heap, key) & mask; slots_[slot] != 0; slot = (slot + 1) & mask) {
    heap.spend(1);
    if (equal(heap, entries_[slots_[slot] - 1].key, key)) return slots_[slot] - 1;
  }
  return size_;
}

Value Dict::find(Heap& heap, Value key) const {
  size_t slot = 0;
  const size_t position = locate(heap, key, slot);
  return position < size_ ? entries_[position].value : Value();
}

bool Dict::set(Heap& heap, Value key, Value value) {
  size_t slot = 0;
  if (const size_t position = locate(heap, key, slot); position < size_) {
    entries_[position].value = value;
    return false;
  }
  ONSET_CHECK(size_ < entries_.size());
  entries_[size_++] = {key, value};
  if (!slots_.empty()) slots_[slot] = static_cast<uint32_t>(size_);
  return true;
}

}  // namespace onset::jinja
