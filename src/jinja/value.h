// Python's values, as far as templates see them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "jinja/heap.h"

namespace onset::jinja {

class Dict;
class Object;
class Value;
struct Arguments;
using Items = std::span<const Value>;

enum class Kind : uint8_t {
  kAbsent,  // No value, such as an argument left out. Templates never see it.
  kUndefined,
  kNone,
  kBool,
  kInt,
  kFloat,
  kString,
  kList,
  kTuple,
  kRange,
  kView,  // What a dict's keys(), values() and items() return.
  kDict,
  kObject,
};

enum class Flavor : uint8_t {
  kPlain,
  kMarkup,    // A string marked safe, which escapes what is added to it.
  kUnsigned,  // An integer from 2^63 up. It can be printed and compared.
  kGroup,     // A tuple from groupby, with named fields.
  kKeys,      // The three views.
  kValues,
  kPairs,
  kMember,     // Undefined: a missing attribute or item, not a variable.
  kForbidden,  // Undefined: a method that would change its object.
};

// Small, immutable and copied freely. It borrows from the heap, the template or the input.
class Value {
 public:
  Value() = default;
  static Value undefined(std::string_view name, Flavor flavor = Flavor::kPlain) {
    return {Kind::kUndefined, flavor, name.data(), name.size()};
  }
  static Value none() { return {Kind::kNone, Flavor::kPlain, nullptr, 0}; }
  static Value boolean(bool value) { return {Kind::kBool, Flavor::kPlain, value}; }
  static Value integer(int64_t value, Flavor flavor = Flavor::kPlain) { return {Kind::kInt, flavor, value}; }
  static Value real(double value);
  static Value string(std::string_view text, Flavor flavor = Flavor::kPlain) {
    return {Kind::kString, flavor, text.empty() ? "" : text.data(), text.size()};
  }
  static Value sequence(Kind kind, Items items, Flavor flavor = Flavor::kPlain) {
    return {kind, flavor, items.data(), items.size()};
  }
  static Value list(Items items) { return sequence(Kind::kList, items); }
  static Value tuple(Items items) { return sequence(Kind::kTuple, items); }
  static Value dict(const Dict* dict) { return {Kind::kDict, Flavor::kPlain, dict, 0}; }
  static Value object(Object* object) { return {Kind::kObject, Flavor::kPlain, object, 0}; }

  Kind kind() const { return kind_; }
  Flavor flavor() const { return flavor_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool present() const { return kind_ != Kind::kAbsent; }
  bool is_integral() const { return is(Kind::kBool) || is(Kind::kInt); }
  bool is_number() const { return is_integral() || is(Kind::kFloat); }
  bool is_markup() const { return flavor_ == Flavor::kMarkup; }
  bool is_indexed() const { return is(Kind::kList) || is(Kind::kTuple) || is(Kind::kRange); }
  bool has_items() const { return is_indexed() || is(Kind::kView); }
  bool truthy() const;
  bool same_as(Value other) const;
  std::string_view type_name() const;

  // These fail on a value of another type.
  int64_t as_int() const;
  double as_double() const;
  std::string_view as_string() const;
  const Dict& as_dict() const;
  void require_defined() const;
  [[noreturn]] void mismatch(std::string_view expected) const;

  // These need the right kind.
  int64_t bits() const { return integer_; }
  std::string_view text() const { return {static_cast<const char*>(pointer_), size_}; }
  Items items() const { return {static_cast<const Value*>(pointer_), size_}; }
  // Null for the other kinds.
  Object* object() const {
    return is(Kind::kObject) ? static_cast<Object*>(const_cast<void*>(pointer_)) : nullptr;
  }

 private:
  Value(Kind kind, Flavor flavor, const void* pointer, size_t size)
      : kind_(kind), flavor_(flavor), size_(static_cast<uint32_t>(size)), pointer_(pointer) {}
  Value(Kind kind, Flavor flavor, int64_t integer) : kind_(kind), flavor_(flavor), integer_(integer) {}

  Kind kind_ = Kind::kAbsent;
  Flavor flavor_ = Flavor::kPlain;
  uint32_t size_ = 0;
  union {
    int64_t integer_ = 0;
    const void* pointer_;
  };
};

struct Entry {
  Value key;
  Value value;
};

struct Arguments {
  Items positional;
  std::span<const Entry> named = {};
};

// Keeps the order of insertion.
class Dict {
 public:
  Dict(Heap& heap, size_t capacity);
  static Dict* make(Heap& heap, std::span<const Entry> entries);

  std::span<const Entry> entries() const { return entries_.first(size_); }
  // Absent if there is no such key.
  Value find(Heap& heap, Value key) const;
  // Returns whether the key is new. A new key must fit the capacity.
  bool set(Heap& heap, Value key, Value value);

 private:
  // The key's position, or size_. A large dict also gives the slot where the key belongs.
  size_t locate(Heap& heap, Value key, size_t& slot) const;

  std::span<Entry> entries_;
  std::span<uint32_t> slots_;  // Positions plus one, by hash. Empty in a small dict.
  size_t size_ = 0;
};

// A value with behaviour or state: a macro, a loop, a namespace, a generator.
class Object {
 public:
  virtual std::string_view type_name() const = 0;
  // Absent if there is no such attribute.
  virtual Value attribute(Heap& /*heap*/, std::string_view /*name*/) { return {}; }
  virtual bool callable() const { return false; }
  virtual Value call(Heap& heap, const Arguments& arguments);

 protected:
  ~Object() = default;
};

// What filters such as map and select return. Like Python's, it is always true, has no length, and is used
// up by reading it.
class Generator final : public Object {
 public:
  explicit Generator(Items items) : rest_(items) {}
  std::string_view type_name() const override { return "generator"; }
  Items take(size_t count);

 private:
  Items rest_;
};

class Namespace final : public Object {
 public:
  explicit Namespace(Heap& heap) : members_(heap.make<Dict>(heap, kFirstCapacity)) {}
  std::string_view type_name() const override { return "Namespace"; }
  Value attribute(Heap& heap, std::string_view name) override;
  void set(Heap& heap, Value name, Value value);
  Value members() const { return Value::dict(members_); }

 private:
  static constexpr size_t kFirstCapacity = 4;
  Dict* members_;
  size_t capacity_ = kFirstCapacity;
};

template <class T>
T* object_as(Value value) {
  return dynamic_cast<T*>(value.object());
}

// Text and lists under construction count against the heap's limits.
class TextBuilder {
 public:
  explicit TextBuilder(Heap& heap) : heap_(heap) {}
  Heap& heap() const { return heap_; }
  TextBuilder& operator<<(std::string_view text);
  TextBuilder& operator<<(char byte) { return *this << std::string_view(&byte, 1); }
  // A count below one adds nothing.
  void repeat(std::string_view text, int64_t count);
  Value finish(Flavor flavor = Flavor::kPlain) const;
  std::string release() { return std::move(text_); }

 private:
  Heap& heap_;
  std::string text_;
};

class ListBuilder {
 public:
  explicit ListBuilder(Heap& heap) : heap_(heap) {}
  void add(Value value);
  std::vector<Value>& items() { return items_; }
  Value list() const;
  Value tuple() const { return Value::tuple(list().items()); }
  Value generator() const { return Value::object(heap_.make<Generator>(list().items())); }

 private:
  Heap& heap_;
  std::vector<Value> items_;
};

Value copy_string(Heap& heap, std::string_view text, Flavor flavor = Flavor::kPlain);
Items copy_items(Heap& heap, Items items);
Value make_tuple_of(Heap& heap, std::initializer_list<Value> items);

bool is_iterable(Value value);
// What a for loop would visit.
Items iterate(Heap& heap, Value value);
// A dict's entries, as tuples.
Items pairs_of(Heap& heap, const Dict& dict);
size_t length_of(Heap& heap, Value value);

}  // namespace onset::jinja
