#include "jinja/value.h"

#include <algorithm>
#include <bit>

#include "jinja/unicode.h"

namespace onset::jinja {

static_assert(sizeof(Value) == 16 && std::is_trivially_copyable_v<Value>);

Value Value::real(double value) { return {Kind::kFloat, Flavor::kPlain, std::bit_cast<int64_t>(value)}; }

bool Value::truthy() const {
  switch (kind_) {
    case Kind::kAbsent:
    case Kind::kUndefined:
    case Kind::kNone: return false;
    case Kind::kBool:
    case Kind::kInt: return integer_ != 0;
    case Kind::kFloat: return as_double() != 0;
    case Kind::kDict: return !as_dict().entries().empty();
    case Kind::kObject: return true;
    default: return size_ != 0;
  }
}

bool Value::same_as(Value other) const {
  if (kind_ != other.kind_ || size_ != other.size_) return false;
  return is_number() ? integer_ == other.integer_ : pointer_ == other.pointer_;
}

std::string_view Value::type_name() const {
  switch (kind_) {
    case Kind::kAbsent:
    case Kind::kUndefined: return "Undefined";
    case Kind::kNone: return "NoneType";
    case Kind::kBool: return "bool";
    case Kind::kInt: return "int";
    case Kind::kFloat: return "float";
    case Kind::kString: return "str";
    case Kind::kList: return "list";
    case Kind::kTuple: return "tuple";
    case Kind::kRange: return "range";
    case Kind::kDict: return "dict";
    case Kind::kObject: return object()->type_name();
    case Kind::kView: break;
  }
  if (flavor_ == Flavor::kKeys) return "dict_keys";
  return flavor_ == Flavor::kValues ? "dict_values" : "dict_items";
}

int64_t Value::as_int() const {
  if (!is_integral()) mismatch("an integer");
  if (flavor_ == Flavor::kUnsigned) reject("an integer is beyond the limit of 64 bits");
  return integer_;
}

double Value::as_double() const {
  if (is(Kind::kFloat)) return std::bit_cast<double>(integer_);
  if (!is_integral()) mismatch("a number");
  if (flavor_ == Flavor::kUnsigned) return static_cast<double>(static_cast<uint64_t>(integer_));
  return static_cast<double>(integer_);
}

std::string_view Value::as_string() const {
  if (!is(Kind::kString)) mismatch("a string");
  return text();
}

const Dict& Value::as_dict() const {
  if (!is(Kind::kDict)) mismatch("a dict");
  return *static_cast<const Dict*>(pointer_);
}

void Value::require_defined() const {
  if (!is(Kind::kUndefined)) return;
  if (flavor_ == Flavor::kForbidden) reject("'{}' would change its object, which is not allowed", text());
  if (flavor_ == Flavor::kMember) reject("there is no attribute or item '{}'", text());
  reject("'{}' is undefined", text());
}

void Value::mismatch(std::string_view expected) const {
  require_defined();
  reject("expected {}, not a value of type '{}'", expected, type_name());
}

Value Object::call(Heap& /*heap*/, const Arguments& /*arguments*/) {
  reject("a value of type '{}' cannot be called", type_name());
}

Items Generator::take(size_t count) {
  const Items taken = rest_.first(std::min(count, rest_.size()));
  rest_ = rest_.subspan(taken.size());
  return taken;
}

Value Namespace::attribute(Heap& heap, std::string_view name) {
  return members_->find(heap, Value::string(name));
}

void Namespace::set(Heap& heap, Value name, Value value) {
  if (name.is(Kind::kString) && name.text().starts_with('_')) {
    reject("a namespace cannot hold '{}', which starts with an underscore; rename it", name.text());
  }
  if (const auto entries = members_->entries(); entries.size() == capacity_) {
    capacity_ *= 2;
    members_ = heap.make<Dict>(heap, capacity_);
    for (const Entry& entry : entries) members_->set(heap, entry.key, entry.value);
  }
  members_->set(heap, name, value);
}

TextBuilder& TextBuilder::operator<<(std::string_view text) {
  heap_.check_text_size(text_.size() + text.size());
  heap_.charge(text.size());
  text_ += text;
  return *this;
}

void TextBuilder::repeat(std::string_view text, int64_t count) {
  if (count <= 0 || text.empty()) return;
  size_t bytes = 0;
  heap_.check_text_size(__builtin_mul_overflow(text.size(), count, &bytes) ? SIZE_MAX : bytes);
  heap_.spend(count / 4);
  for (int64_t i = 0; i < count; ++i) *this << text;
}

Value TextBuilder::finish(Flavor flavor) const { return copy_string(heap_, text_, flavor); }

void ListBuilder::add(Value value) {
  heap_.spend(1);
  heap_.charge(sizeof(Value));
  items_.push_back(value);
}

Value ListBuilder::list() const { return Value::list(copy_items(heap_, items_)); }

Value copy_string(Heap& heap, std::string_view text, Flavor flavor) {
  char* copy = static_cast<char*>(heap.allocate(text.size()));
  std::copy(text.begin(), text.end(), copy);
  return Value::string({copy, text.size()}, flavor);
}

Items copy_items(Heap& heap, Items items) {
  auto* copy = static_cast<Value*>(heap.allocate(items.size_bytes()));
  std::uninitialized_copy(items.begin(), items.end(), copy);
  return {copy, items.size()};
}

Value make_tuple_of(Heap& heap, std::initializer_list<Value> items) {
  return Value::tuple(copy_items(heap, {items.begin(), items.size()}));
}

bool is_iterable(Value value) {
  return value.has_items() || value.is(Kind::kString) || value.is(Kind::kDict) ||
         value.is(Kind::kUndefined) || object_as<Generator>(value) != nullptr;
}

Items iterate(Heap& heap, Value value) {
  if (value.has_items()) return value.items();
  if (value.is(Kind::kUndefined)) return {};
  if (auto* generator = object_as<Generator>(value)) return generator->take(SIZE_MAX);
  if (!is_iterable(value)) value.mismatch("something to loop over");

  const std::span<Value> items = heap.array<Value>(length_of(heap, value));
  if (value.is(Kind::kDict)) {
    for (size_t i = 0; i < items.size(); ++i) items[i] = value.as_dict().entries()[i].key;
  } else {
    std::string_view rest = value.text();
    for (Value& item : items) item = Value::string(take_character(rest));
  }
  return items;
}

Items pairs_of(Heap& heap, const Dict& dict) {
  const std::span<Value> pairs = heap.array<Value>(dict.entries().size());
  for (size_t i = 0; i < pairs.size(); ++i) {
    pairs[i] = make_tuple_of(heap, {dict.entries()[i].key, dict.entries()[i].value});
  }
  return pairs;
}

size_t length_of(Heap& heap, Value value) {
  if (value.has_items()) return value.items().size();
  if (value.is(Kind::kDict)) return value.as_dict().entries().size();
  if (value.is(Kind::kUndefined)) return 0;
  if (!value.is(Kind::kString)) value.mismatch("something with a length");
  heap.spend_bytes(value.text().size());
  return count_characters(value.text());
}

}  // namespace onset::jinja
