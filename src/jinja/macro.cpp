#include "jinja/macro.h"

namespace onset::jinja {
namespace {

// Removes the argument called `name` and returns it, or absent.
Value take_named(Heap& heap, std::vector<Entry>& named, std::string_view name) {
  heap.spend(1 + named.size());
  for (auto entry = named.begin(); entry != named.end(); ++entry) {
    if (!equal(heap, entry->key, Value::string(name))) continue;
    const Value value = entry->value;
    named.erase(entry);
    return value;
  }
  return {};
}

}  // namespace

Value Macro::attribute(Heap& heap, std::string_view wanted) {
  if (wanted == "name") return Value::string(name());
  if (wanted == "caller") return Value::boolean(definition_.extras.caller);
  if (wanted == "catch_varargs") return Value::boolean(definition_.extras.varargs);
  if (wanted == "catch_kwargs") return Value::boolean(definition_.extras.kwargs);
  if (wanted != "arguments") return {};
  ListBuilder names(heap);
  for (const Binding& parameter : definition_.bindings) names.add(Value::string(parameter.target->name));
  return names.tuple();
}

Value Macro::call(Heap& heap, const Arguments& arguments) {
  const Heap::Level level(heap);
  TextBuilder out(heap);
  evaluator_.execute(definition_.body, bind_arguments(heap, arguments), out);
  return out.finish();
}

Scope* Macro::bind_arguments(Heap& heap, const Arguments& arguments) {
  Scope* scope = evaluator_.open_scope(scope_);
  const std::vector<Binding>& parameters = definition_.bindings;
  const Items positional = arguments.positional;
  std::vector<Entry> named(arguments.named.begin(), arguments.named.end());

  std::vector<const Binding*> defaulted;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Expr& target = *parameters[i].target;
    const Value value = i < positional.size() ? positional[i] : take_named(heap, named, target.name);
    if (!value.present() && parameters[i].value != nullptr) defaulted.push_back(&parameters[i]);
    evaluator_.set_variable(target.variable, value.present() ? value : Value::undefined(target.name), scope);
  }

  if (definition_.extras.caller) {
    const Value caller = take_named(heap, named, "caller");
    evaluator_.set_variable(kCallerName, caller.present() ? caller : Value::undefined("caller"), scope);
  }
  if (definition_.extras.kwargs) {
    evaluator_.set_variable(kKwargsName, Value::dict(Dict::make(heap, named)), scope);
  } else if (!named.empty()) {
    reject("macro '{}' got an unknown or repeated argument '{}'", name(), named[0].key.text());
  }
  const Items extra = positional.subspan(std::min(parameters.size(), positional.size()));
  if (definition_.extras.varargs) {
    evaluator_.set_variable(kVarargsName, Value::tuple(copy_items(heap, extra)), scope);
  } else if (!extra.empty()) {
    reject("macro '{}' takes at most {} arguments", name(), parameters.size());
  }

  // Last, because a default may use the other arguments.
  for (const Binding* parameter : defaulted) {
    evaluator_.assign(*parameter->target, evaluator_.evaluate(*parameter->value, scope), scope);
  }
  return scope;
}

}  // namespace onset::jinja
