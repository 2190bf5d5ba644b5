#include "jinja/member_flow.h"

#include <algorithm>

namespace onset::jinja {
namespace {

// Both bound the work. Real templates need two or three.
constexpr int kMaxHandOvers = 8;
constexpr int kMaxWrappings = 8;

class MemberFlow {
 public:
  MemberFlow(const Program& program, std::string_view member)
      : program_(program), member_(member), holds_(program.names.size()), macros_(program.names.size()) {}

  bool reaches_loop() {
    for (int pass = 0; pass < kMaxHandOvers; ++pass) {
      for (const Statement& statement : program_.statements) {
        if (statement.kind == StatementKind::kMacro) macros_[statement.target->variable] = &statement;
        if (statement.kind == StatementKind::kSet) hand_over(*statement.target, statement.value);
        if (statement.kind == StatementKind::kFor && carries(statement.value, 0)) return true;
      }
      for (const Expr& expr : program_.expressions) {
        if (expr.kind == ExprKind::kCall) follow_call(expr);
      }
    }
    return false;
  }

 private:
  bool names_member(const Expr& key) const {
    return key.constant.is(Kind::kString) && key.constant.text() == member_;
  }

  bool carries(const Expr* expr, int depth) const {
    if (expr == nullptr || depth == kMaxWrappings) return false;
    const auto operand_carries = [&](size_t index) { return carries(expr->operands[index], depth + 1); };
    switch (expr->kind) {
      case ExprKind::kVariable: return holds_[expr->variable];
      case ExprKind::kAttribute: return expr->name == member_;
      case ExprKind::kItem: return names_member(*expr->operands[1]);
      case ExprKind::kCall:
        return expr->operands[0]->name == "get" && expr->operands.size() > 1 &&
               names_member(*expr->operands[1]);
      case ExprKind::kBuiltin:
      case ExprKind::kSlice:
      case ExprKind::kNamed: return operand_carries(0);
      case ExprKind::kOr: return operand_carries(0) || operand_carries(1);
      case ExprKind::kConditional: return operand_carries(1) || operand_carries(2);
      default: return false;
    }
  }

  void hand_over(const Expr& target, const Expr* value) {
    if (target.kind == ExprKind::kVariable && carries(value, 0)) holds_[target.variable] = true;
  }

  void follow_call(const Expr& call) {
    const Expr& function = *call.operands[0];
    if (function.kind != ExprKind::kVariable || macros_[function.variable] == nullptr) return;
    const std::vector<Binding>& parameters = macros_[function.variable]->bindings;
    constexpr size_t kMaxParametersSearched = 32;
    for (size_t i = 1; i < call.operands.size(); ++i) {
      const Expr* argument = call.operands[i];
      for (size_t j = 0; j < std::min(parameters.size(), kMaxParametersSearched); ++j) {
        const Expr& parameter = *parameters[j].target;
        if (argument->kind == ExprKind::kNamed ? argument->name == parameter.name : j == i - 1) {
          hand_over(parameter, argument);
        }
      }
    }
  }

  const Program& program_;
  std::string_view member_;
  std::vector<bool> holds_;               // By name.
  std::vector<const Statement*> macros_;  // By name.
};

}  // namespace

bool has_loop_over_member(const Program& program, std::string_view member) {
  return MemberFlow(program, member).reaches_loop();
}

}  // namespace onset::jinja
