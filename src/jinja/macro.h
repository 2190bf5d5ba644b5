#pragma once

#include "jinja/evaluator.h"

namespace onset::jinja {

// A macro, or the body of a call block. It sees the scope that defined it, as that is when it is called.
class Macro final : public Object {
 public:
  Macro(Evaluator& evaluator, const Statement& definition, Scope* scope)
      : evaluator_(evaluator), definition_(definition), scope_(scope) {}

  std::string_view type_name() const override { return "Macro"; }
  Value attribute(Heap& heap, std::string_view wanted) override;
  bool callable() const override { return true; }
  Value call(Heap& heap, const Arguments& arguments) override;

 private:
  std::string_view name() const {
    return definition_.target != nullptr ? definition_.target->name : "caller";
  }
  Scope* bind_arguments(Heap& heap, const Arguments& arguments);

  Evaluator& evaluator_;
  const Statement& definition_;
  Scope* scope_;
};

}  // namespace onset::jinja
