#pragma once

#include "jinja/evaluator.h"

namespace onset::jinja {

// The position of a for loop, and its `loop` variable.
class Loop final : public Object {
 public:
  Loop(Evaluator& evaluator, const Statement& statement, Scope* scope, Items items, int64_t depth)
      : evaluator_(evaluator), statement_(statement), scope_(scope), items_(items), depth_(depth) {}

  // The next item, or absent at the end.
  Value advance(Heap& heap) { return item_at(heap, ++index_); }

  std::string_view type_name() const override { return "LoopContext"; }
  Value attribute(Heap& heap, std::string_view name) override;
  bool callable() const override { return true; }
  Value call(Heap& heap, const Arguments& arguments) override;

 private:
  // The items that pass the loop's condition: at least `wanted`, if there are so many. The condition is
  // tested as late as possible, because it may read a namespace that the body changes.
  Items accepted(Heap& heap, size_t wanted);
  Value item_at(Heap& heap, int64_t index);
  static Value cycle(const Call& call);
  static Value changed(const Call& call);

  Evaluator& evaluator_;
  const Statement& statement_;
  Scope* scope_;
  Items items_;
  int64_t depth_;
  int64_t index_ = -1;
  Value last_seen_;  // By changed().

  // Used only with a condition.
  Scope* condition_scope_ = nullptr;
  std::span<Value> passed_;
  size_t passed_count_ = 0;
  size_t tested_count_ = 0;
};

}  // namespace onset::jinja
