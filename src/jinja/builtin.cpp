#include "jinja/builtin.h"

#include <algorithm>
#include <array>

namespace onset::jinja {
namespace {

constexpr size_t kMaxParameters = 4;

size_t parameter_count(const Builtin& builtin) {
  return builtin.parameters.empty()
             ? 0
             : 1 + std::count(builtin.parameters.begin(), builtin.parameters.end(), ' ');
}

std::string_view parameter_name(const Builtin& builtin, size_t index) {
  std::string_view rest = builtin.parameters;
  for (; index > 0; --index) rest.remove_prefix(rest.find(' ') + 1);
  return rest.substr(0, rest.find(' '));
}

const Builtin* find_in(Builtins table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

class BoundBuiltin final : public Object {
 public:
  BoundBuiltin(const Builtin& builtin, Value self) : builtin_(builtin), self_(self) {}
  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(Heap& heap, const Arguments& arguments) override {
    return call_builtin(heap, builtin_, self_, arguments);
  }

 private:
  const Builtin& builtin_;
  Value self_;
};

}  // namespace

Value Call::optional(size_t index, Value fallback) const {
  const Items values = arguments.positional;
  return index < values.size() && values[index].present() ? values[index] : fallback;
}

Value Call::required(size_t index) const {
  const Value value = optional(index);
  if (!value.present()) reject("'{}' is missing an argument", builtin.name);
  return value;
}

Value Call::named(std::string_view name) const {
  for (const Entry& entry : arguments.named) {
    if (entry.key.text() == name) return entry.value;
  }
  return {};
}

Value call_builtin(Heap& heap, const Builtin& builtin, Value self, const Arguments& arguments) {
  const Heap::Level level(heap);
  heap.spend(arguments.positional.size() + arguments.named.size());
  if (builtin.parameters == "*") return builtin.function({heap, builtin, self, arguments});

  const size_t count = parameter_count(builtin);
  ONSET_CHECK(count <= kMaxParameters);
  if (arguments.positional.size() > count) reject("'{}' takes at most {} arguments", builtin.name, count);
  std::array<Value, kMaxParameters> values;
  std::copy(arguments.positional.begin(), arguments.positional.end(), values.begin());
  for (const Entry& entry : arguments.named) {
    size_t index = 0;
    while (index < count && parameter_name(builtin, index) != entry.key.text()) ++index;
    if (index == count || values[index].present()) {
      reject("'{}' got an unknown or repeated argument '{}'", builtin.name, entry.key.text());
    }
    values[index] = entry.value;
  }
  return builtin.function({heap, builtin, self, {values}});
}

Value bind_builtin(Heap& heap, const Builtin& builtin, Value self) {
  return Value::object(heap.make<BoundBuiltin>(builtin, self));
}

const Builtin* find_filter(std::string_view name) {
  for (const Builtins table : {text_filters(), sequence_filters(), number_filters()}) {
    if (const Builtin* filter = find_in(table, name)) return filter;
  }
  return nullptr;
}

const Builtin* find_test(std::string_view name) { return find_in(value_tests(), name); }
const Builtin* find_global(std::string_view name) { return find_in(global_functions(), name); }

const Builtin* find_method(Value owner, std::string_view name) {
  if (owner.is(Kind::kDict)) return find_in(dict_methods(), name);
  if (owner.is(Kind::kString)) return find_in(string_methods(), name);
  const bool reads_items = name == "index" || name == "count";
  return owner.is(Kind::kList) || (owner.is_indexed() && reads_items) ? find_in(list_methods(), name)
                                                                      : nullptr;
}

}  // namespace onset::jinja
