// The methods of Python's list and dict. The sandbox forbids those that would change them.
#include "jinja/access.h"
#include "jinja/builtin.h"
#include "jinja/operators.h"

namespace onset::jinja {
namespace {

Value list_index(const Call& call) {
  const Items searched = get_slice(call.heap, call.self, call.optional(1), call.optional(2)).items();
  for (const Value& item : searched) {
    call.heap.spend(1);
    if (equal(call.heap, item, call.required(0))) return Value::integer(&item - call.self.items().data());
  }
  reject("'index' did not find the value in the list");
}

Value list_count(const Call& call) {
  call.heap.spend(call.self.items().size());
  int64_t count = 0;
  for (const Value item : call.self.items()) count += equal(call.heap, item, call.required(0));
  return Value::integer(count);
}

Value dict_get(const Call& call) {
  const Value found = call.self.as_dict().find(call.heap, call.required(0));
  return found.present() ? found : call.optional(1, Value::none());
}

Value dict_keys(const Call& call) {
  return Value::sequence(Kind::kView, iterate(call.heap, call.self), Flavor::kKeys);
}

Value dict_values(const Call& call) {
  ListBuilder values(call.heap);
  for (const Entry& entry : call.self.as_dict().entries()) values.add(entry.value);
  return Value::sequence(Kind::kView, values.list().items(), Flavor::kValues);
}

Value dict_items(const Call& call) {
  return Value::sequence(Kind::kView, pairs_of(call.heap, call.self.as_dict()), Flavor::kPairs);
}

Value immutable_copy(const Call& call) { return call.self; }

constexpr Builtin kListMethods[] = {
    {"index", "value start stop", list_index},
    {"count", "value", list_count},
    {"copy", "", immutable_copy},
    {"append", "", nullptr},
    {"clear", "", nullptr},
    {"extend", "", nullptr},
    {"insert", "", nullptr},
    {"pop", "", nullptr},
    {"remove", "", nullptr},
    {"reverse", "", nullptr},
    {"sort", "", nullptr},
};

constexpr Builtin kDictMethods[] = {
    {"get", "key default", dict_get},
    {"items", "", dict_items},
    {"keys", "", dict_keys},
    {"values", "", dict_values},
    {"copy", "", immutable_copy},
    {"clear", "", nullptr},
    {"pop", "", nullptr},
    {"popitem", "", nullptr},
    {"setdefault", "", nullptr},
    {"update", "", nullptr},
};

}  // namespace

Builtins list_methods() { return kListMethods; }
Builtins dict_methods() { return kDictMethods; }

}  // namespace onset::jinja
