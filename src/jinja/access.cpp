#include "jinja/access.h"

#include <algorithm>

#include "jinja/builtin.h"
#include "jinja/print.h"
#include "jinja/unicode.h"

namespace onset::jinja {
namespace {

bool is_bound(Value bound) { return bound.present() && !bound.is(Kind::kNone); }

// Where character `index` starts, clamped to the text. It walks from the end that `index` counts from.
size_t byte_offset(Heap& heap, std::string_view text, int64_t index) {
  std::string_view rest = text;
  for (int64_t i = 0; i < index && !rest.empty(); ++i) take_character(rest);
  for (int64_t i = 0; i > index && !rest.empty(); --i) take_last_character(rest);
  const size_t walked = text.size() - rest.size();
  heap.spend(walked / 16);
  return index < 0 ? rest.size() : walked;
}

Value character_at(Heap& heap, Value string, int64_t index) {
  const std::string_view text = string.text();
  const size_t offset = byte_offset(heap, text, index);
  if (offset == text.size()) return {};
  if (index < 0 && offset == 0 && index < -static_cast<int64_t>(count_characters(text))) return {};
  std::string_view rest = text.substr(offset);
  return Value::string(take_character(rest), string.flavor());
}

Value own_item(Heap& heap, Value owner, Value key) {
  if (owner.is(Kind::kDict)) {
    return key.is(Kind::kList) || key.is(Kind::kDict) ? Value() : owner.as_dict().find(heap, key);
  }
  if (!key.is_integral()) return {};
  if (owner.is(Kind::kString)) return character_at(heap, owner, key.as_int());
  if (!owner.is_indexed()) return {};
  const auto size = static_cast<int64_t>(owner.items().size());
  const int64_t index = key.as_int() < 0 ? key.as_int() + size : key.as_int();
  return index >= 0 && index < size ? owner.items()[index] : Value();
}

Items slice_items(Heap& heap, Items items, Value start, Value stop, int64_t step) {
  const auto size = static_cast<int64_t>(items.size());
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto resolve = [&](Value bound, int64_t fallback) {
    if (!is_bound(bound)) return fallback;
    return std::clamp(bound.as_int() < 0 ? bound.as_int() + size : bound.as_int(), lowest, highest);
  };
  const int64_t first = resolve(start, step > 0 ? lowest : highest);
  const int64_t end = resolve(stop, step > 0 ? highest : lowest);
  if (step == 1) return items.subspan(first, std::max<int64_t>(end - first, 0));

  step = std::clamp(step, -size - 1, size + 1);
  const int64_t count = std::max<int64_t>((end - first + step + (step > 0 ? -1 : 1)) / step, 0);
  const std::span<Value> picked = heap.array<Value>(count);
  for (int64_t i = 0; i < count; ++i) picked[i] = items[first + i * step];
  return picked;
}

}  // namespace

Value own_attribute(Heap& heap, Value owner, std::string_view name) {
  if (Object* object = owner.object()) return object->attribute(heap, name);
  if (owner.flavor() == Flavor::kGroup && (name == "grouper" || name == "list")) {
    return owner.items()[name == "list"];
  }
  const Builtin* method = find_method(owner, name);
  if (method == nullptr) return {};
  if (method->function == nullptr) return Value::undefined(name, Flavor::kForbidden);
  return bind_builtin(heap, *method, owner);
}

Value get_attribute(Heap& heap, Value owner, std::string_view name) {
  owner.require_defined();
  Value found = own_attribute(heap, owner, name);
  if (!found.present()) found = own_item(heap, owner, Value::string(name));
  return found.present() ? found : Value::undefined(name, Flavor::kMember);
}

Value get_item(Heap& heap, Value owner, Value key) {
  owner.require_defined();
  Value found = own_item(heap, owner, key);
  if (!found.present() && key.is(Kind::kString)) found = own_attribute(heap, owner, key.text());
  return found.present() ? found : Value::undefined(to_str(heap, key).text(), Flavor::kMember);
}

Value get_slice(Heap& heap, Value owner, Value start, Value stop, Value step) {
  const int64_t stride = is_bound(step) ? step.as_int() : 1;
  if (stride == 0) reject("a slice's step cannot be zero");
  if (owner.is_indexed()) {
    return Value::sequence(owner.kind(), slice_items(heap, owner.items(), start, stop, stride));
  }
  if (!owner.is(Kind::kString)) owner.mismatch("a string or list to slice");

  if (stride == 1) {
    const std::string_view text = owner.text();
    const size_t first = is_bound(start) ? byte_offset(heap, text, start.as_int()) : 0;
    const size_t end = is_bound(stop) ? byte_offset(heap, text, stop.as_int()) : text.size();
    return Value::string(text.substr(first, std::max(first, end) - first), owner.flavor());
  }
  TextBuilder out(heap);
  for (const Value character : slice_items(heap, iterate(heap, owner), start, stop, stride)) {
    out << character.text();
  }
  return out.finish(owner.flavor());
}

}  // namespace onset::jinja
