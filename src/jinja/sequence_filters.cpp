// Filters over lists, dicts and whatever else can be looped over.
#include <algorithm>
#include <charconv>

#include "jinja/access.h"
#include "jinja/builtin.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/strings.h"

namespace onset::jinja {
namespace {

Items input_items(const Call& call) {
  const Items items = iterate(call.heap, call.self);
  call.heap.spend(items.size());
  return items;
}

bool is_set(Value value) { return value.present() && !value.is(Kind::kNone); }

// Follows an `attribute` argument such as "function.name" or "calls.0". With none it gives the item itself.
Value follow_path(Heap& heap, Value item, Value path, Value fallback = {}) {
  const auto descend = [&](Value key) {
    item = get_item(heap, item, key);
    if (item.is(Kind::kUndefined) && is_set(fallback)) item = fallback;
  };
  if (!path.is(Kind::kString)) {
    if (is_set(path)) descend(path);
    return item;
  }
  const std::string_view text = path.text();
  for (size_t start = 0; start <= text.size();) {
    const std::string_view part = text.substr(start, text.find('.', start) - start);
    heap.spend(1 + part.size() / 32);
    uint32_t index = 0;
    const auto result = std::from_chars(part.data(), part.data() + part.size(), index);
    const bool is_index = result.ec == std::errc() && result.ptr == part.data() + part.size();
    descend(is_index ? Value::integer(index) : Value::string(part));
    start += part.size() + 1;
  }
  return item;
}

Value comparison_key(Heap& heap, Value value, bool case_sensitive) {
  return case_sensitive || !value.is(Kind::kString) ? value : change_case(heap, value, LetterCase::kLower);
}

// The items beside their keys, in the keys' order.
template <class KeyOf>
std::span<const Entry> sorted_with_keys(Heap& heap, Items items, bool descending, KeyOf key_of) {
  const std::span<Entry> entries = heap.array<Entry>(items.size());
  for (size_t i = 0; i < items.size(); ++i) entries[i] = {key_of(items[i]), items[i]};
  sort_by_key(heap, entries, descending);
  return entries;
}

Value values_as_list(Heap& heap, std::span<const Entry> entries) {
  ListBuilder values(heap);
  for (const Entry& entry : entries) values.add(entry.value);
  return values.list();
}

Value filter_length(const Call& call) { return Value::integer(length_of(call.heap, call.self)); }

Value filter_first(const Call& call) {
  if (call.self.is(Kind::kString)) {
    return get_item(call.heap, Value::string(call.self.text()), Value::integer(0));
  }
  auto* generator = object_as<Generator>(call.self);
  const Items items = generator != nullptr ? generator->take(1) : iterate(call.heap, call.self);
  return items.empty() ? Value::undefined("first", Flavor::kMember) : items.front();
}

Value filter_last(const Call& call) {
  if (call.self.is(Kind::kString)) return get_item(call.heap, call.self, Value::integer(-1));
  if (call.self.is(Kind::kObject)) call.self.mismatch("a list");
  const Items items = iterate(call.heap, call.self);
  return items.empty() ? Value::undefined("last", Flavor::kMember) : items.back();
}

Value filter_reverse(const Call& call) {
  const Value forward = call.self.is(Kind::kString) ? call.self : Value::list(input_items(call));
  const Value backward = get_slice(call.heap, forward, {}, {}, Value::integer(-1));
  if (call.self.is(Kind::kString) || call.self.is(Kind::kObject)) return backward;
  return Value::object(call.heap.make<Generator>(backward.items()));
}

Value filter_items(const Call& call) {
  const Items pairs = call.self.is(Kind::kUndefined) ? Items() : pairs_of(call.heap, call.self.as_dict());
  return Value::object(call.heap.make<Generator>(pairs));
}

Value filter_attr(const Call& call) {
  call.self.require_defined();
  const std::string_view name = call.required(0).as_string();
  const Value found = own_attribute(call.heap, call.self, name);
  return found.present() ? found : Value::undefined(name, Flavor::kMember);
}

Value filter_join(const Call& call) {
  const std::string_view separator = to_str(call.heap, call.optional(0, Value::string(""))).text();
  const Items items = input_items(call);
  TextBuilder out(call.heap);
  for (size_t i = 0; i < items.size(); ++i) {
    write_str(out << (i > 0 ? separator : ""), follow_path(call.heap, items[i], call.optional(1)));
  }
  return out.finish();
}

Value filter_sum(const Call& call) {
  Value total = call.optional(1, Value::integer(0));
  if (total.is(Kind::kString)) reject("'sum' cannot add strings; use 'join'");
  for (const Value item : input_items(call)) {
    total = apply_operator(call.heap, Operator::kAdd, total, follow_path(call.heap, item, call.optional(0)));
  }
  return total;
}

template <bool kLargest>
Value filter_extreme(const Call& call) {
  Entry best{{}, Value::undefined(call.builtin.name, Flavor::kMember)};
  for (const Value item : input_items(call)) {
    const Value key = comparison_key(call.heap, follow_path(call.heap, item, call.optional(1)), call.flag(0));
    if (!best.key.present() || (kLargest ? less(call.heap, best.key, key) : less(call.heap, key, best.key))) {
      best = {key, item};
    }
  }
  return best.value;
}

Value filter_unique(const Call& call) {
  const Items items = input_items(call);
  Dict seen(call.heap, items.size());
  ListBuilder kept(call.heap);
  for (const Value item : items) {
    const Value key = comparison_key(call.heap, follow_path(call.heap, item, call.optional(1)), call.flag(0));
    if (seen.set(call.heap, key, item)) kept.add(item);
  }
  return kept.generator();
}

Value filter_sort(const Call& call) {
  Heap& heap = call.heap;
  const Value attribute = call.optional(2);
  const Items paths = attribute.is(Kind::kString)
                          ? split_text(heap, attribute, Side::kLeft, Value::string(","), -1).items()
                          : Items(&attribute, 1);
  const auto key_of = [&](Value item) {
    ListBuilder keys(heap);
    for (const Value path : paths)
      keys.add(comparison_key(heap, follow_path(heap, item, path), call.flag(1)));
    return keys.list();
  };
  return values_as_list(heap, sorted_with_keys(heap, input_items(call), call.flag(0), key_of));
}

Value filter_dictsort(const Call& call) {
  Heap& heap = call.heap;
  const std::string_view by = call.optional(1, Value::string("key")).as_string();
  if (by != "key" && by != "value") reject("'dictsort' sorts by key or by value");
  const auto key_of = [&](Value pair) {
    return comparison_key(heap, pair.items()[by == "value"], call.flag(0));
  };
  return values_as_list(heap,
                        sorted_with_keys(heap, pairs_of(heap, call.self.as_dict()), call.flag(2), key_of));
}

Value filter_groupby(const Call& call) {
  Heap& heap = call.heap;
  const auto name_of = [&](Value item) {
    return follow_path(heap, item, call.required(0), call.optional(1));
  };
  const auto key_of = [&](Value item) { return comparison_key(heap, name_of(item), call.flag(2)); };
  ListBuilder groups(heap);
  for (auto rest = sorted_with_keys(heap, input_items(call), false, key_of); !rest.empty();) {
    size_t size = 1;
    while (size < rest.size() && equal(heap, rest[size].key, rest[0].key)) ++size;
    const Value group = make_tuple_of(heap, {name_of(rest[0].value), values_as_list(heap, rest.first(size))});
    groups.add(Value::sequence(Kind::kTuple, group.items(), Flavor::kGroup));
    rest = rest.subspan(size);
  }
  return groups.list();
}

// `items` as a list, filled up to `size` with the call's second argument, if there is one.
Value filled_row(const Call& call, Items items, int64_t size) {
  ListBuilder row(call.heap);
  for (const Value item : items) row.add(item);
  while (call.given(1) && std::ssize(row.items()) < size) row.add(call.required(1));
  return row.list();
}

int64_t positive_count(const Call& call) {
  const int64_t count = call.required(0).as_int();
  if (count <= 0) reject("'{}' needs a count above zero", call.builtin.name);
  return count;
}

Value filter_batch(const Call& call) {
  const int64_t size = positive_count(call);
  ListBuilder rows(call.heap);
  for (Generator rest(input_items(call));;) {
    const Items row = rest.take(size);
    if (row.empty()) return rows.generator();
    rows.add(filled_row(call, row, size));
  }
}

Value filter_slice(const Call& call) {
  const int64_t count = positive_count(call);
  const Items items = input_items(call);
  const int64_t shortest = std::ssize(items) / count;
  Generator rest(items);
  ListBuilder columns(call.heap);
  for (int64_t i = 0; i < count; ++i) {
    columns.add(filled_row(call, rest.take(shortest + (i < std::ssize(items) % count)), shortest + 1));
  }
  return columns.generator();
}

// Applies the filter or test named by argument `index`, with the arguments after it.
class NamedBuiltin {
 public:
  NamedBuiltin(const Call& call, size_t index, const Builtin* (*find)(std::string_view))
      : heap_(call.heap),
        name_(call.required(index).as_string()),
        builtin_(find(name_)),
        arguments_{call.arguments.positional.subspan(index + 1), call.arguments.named} {}

  Value operator()(Value item) const {
    if (builtin_ == nullptr) reject("there is no filter or test named '{}'", name_);
    return call_builtin(heap_, *builtin_, item, arguments_);
  }

 private:
  Heap& heap_;
  std::string_view name_;
  const Builtin* builtin_;
  Arguments arguments_;
};

Value filter_map(const Call& call) {
  ListBuilder mapped(call.heap);
  if (!call.self.truthy()) return mapped.generator();
  if (const Value path = call.named("attribute"); path.present() && call.arguments.positional.empty()) {
    const Value fallback = call.named("default");
    for (const Value item : input_items(call)) mapped.add(follow_path(call.heap, item, path, fallback));
  } else {
    const NamedBuiltin filter(call, 0, find_filter);
    for (const Value item : input_items(call)) mapped.add(filter(item));
  }
  return mapped.generator();
}

Value select_items(const Call& call, bool by_attribute, bool wanted) {
  ListBuilder kept(call.heap);
  if (!call.self.truthy()) return kept.generator();
  const Value path = by_attribute ? call.required(0) : Value();
  std::optional<NamedBuiltin> test;
  if (call.optional(by_attribute).present()) test.emplace(call, by_attribute, find_test);
  for (const Value item : input_items(call)) {
    const Value tested = follow_path(call.heap, item, path);
    if ((test ? (*test)(tested) : tested).truthy() == wanted) kept.add(item);
  }
  return kept.generator();
}

constexpr Builtin kSequenceFilters[] = {
    {"length", "", filter_length},
    {"count", "", filter_length},
    {"list", "", [](const Call& call) { return Value::list(iterate(call.heap, call.self)); }},
    {"first", "", filter_first},
    {"last", "", filter_last},
    {"reverse", "", filter_reverse},
    {"items", "", filter_items},
    {"attr", "name", filter_attr},
    {"join", "d attribute", filter_join},
    {"sum", "attribute start", filter_sum},
    {"min", "case_sensitive attribute", filter_extreme<false>},
    {"max", "case_sensitive attribute", filter_extreme<true>},
    {"unique", "case_sensitive attribute", filter_unique},
    {"sort", "reverse case_sensitive attribute", filter_sort},
    {"dictsort", "case_sensitive by reverse", filter_dictsort},
    {"groupby", "attribute default case_sensitive", filter_groupby},
    {"batch", "linecount fill_with", filter_batch},
    {"slice", "slices fill_with", filter_slice},
    {"map", "*", filter_map},
    {"select", "*", [](const Call& call) { return select_items(call, false, true); }},
    {"reject", "*", [](const Call& call) { return select_items(call, false, false); }},
    {"selectattr", "*", [](const Call& call) { return select_items(call, true, true); }},
    {"rejectattr", "*", [](const Call& call) { return select_items(call, true, false); }},
};

}  // namespace

Builtins sequence_filters() { return kSequenceFilters; }

}  // namespace onset::jinja
