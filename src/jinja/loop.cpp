#include "jinja/loop.h"

namespace onset::jinja {

Items Loop::accepted(Heap& heap, size_t wanted) {
  if (statement_.condition == nullptr) return items_;
  if (condition_scope_ == nullptr) {
    condition_scope_ = evaluator_.open_scope(scope_);
    passed_ = heap.array<Value>(items_.size());
  }
  while (passed_count_ < wanted && tested_count_ < items_.size()) {
    const Value item = items_[tested_count_++];
    evaluator_.assign(*statement_.target, item, condition_scope_);
    if (evaluator_.evaluate(*statement_.condition, condition_scope_).truthy())
      passed_[passed_count_++] = item;
  }
  return passed_.first(passed_count_);
}

Value Loop::item_at(Heap& heap, int64_t index) {
  if (index < 0) return {};
  const Items items = accepted(heap, index + 1);
  return index < std::ssize(items) ? items[index] : Value();
}

Value Loop::attribute(Heap& heap, std::string_view name) {
  static constexpr Builtin kCycle = {"cycle", "*", cycle};
  static constexpr Builtin kChanged = {"changed", "*", changed};
  const auto length = [&] { return std::ssize(accepted(heap, SIZE_MAX)); };
  if (name == "index0") return Value::integer(index_);
  if (name == "index") return Value::integer(index_ + 1);
  if (name == "first") return Value::boolean(index_ == 0);
  if (name == "last") return Value::boolean(!item_at(heap, index_ + 1).present());
  if (name == "length") return Value::integer(length());
  if (name == "revindex") return Value::integer(length() - index_);
  if (name == "revindex0") return Value::integer(length() - index_ - 1);
  if (name == "previtem") return item_at(heap, index_ - 1);
  if (name == "nextitem") return item_at(heap, index_ + 1);
  if (name == "depth0") return Value::integer(depth_);
  if (name == "depth") return Value::integer(depth_ + 1);
  if (name == "cycle") return bind_builtin(heap, kCycle, Value::object(this));
  if (name == "changed") return bind_builtin(heap, kChanged, Value::object(this));
  return {};
}

Value Loop::call(Heap& heap, const Arguments& arguments) {
  if (!statement_.recursive) reject("only a loop marked 'recursive' can be called");
  if (arguments.positional.size() != 1 || !arguments.named.empty()) reject("'loop' takes one argument");
  TextBuilder out(heap);
  evaluator_.execute_loop(statement_, scope_, arguments.positional[0], depth_ + 1, out);
  return out.finish();
}

Value Loop::cycle(const Call& call) {
  const Items choices = call.arguments.positional;
  if (choices.empty()) reject("'cycle' is missing an argument");
  return choices[object_as<Loop>(call.self)->index_ % choices.size()];
}

Value Loop::changed(const Call& call) {
  const Value seen = Value::tuple(copy_items(call.heap, call.arguments.positional));
  return Value::boolean(!equal(call.heap, std::exchange(object_as<Loop>(call.self)->last_seen_, seen), seen));
}

}  // namespace onset::jinja
