// Python's operators.
#pragma once

#include "jinja/value.h"

namespace onset::jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kIn,
  kNotIn,
};

Value apply_operator(Heap& heap, Operator op, Value left, Value right);
Value negate(Value value);
bool equal(Heap& heap, Value left, Value right);
bool less(Heap& heap, Value left, Value right);
// Stable, in either direction.
void sort_by_key(Heap& heap, std::span<Entry> entries, bool descending);
// Drops the fraction. Fails if the rest does not fit.
int64_t truncate_to_int(double value);

}  // namespace onset::jinja
