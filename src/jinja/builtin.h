// Filters, tests, methods and global functions: how they are declared, found and called.
#pragma once

#include "jinja/value.h"

namespace onset::jinja {

struct Call;

struct Builtin {
  std::string_view name;
  std::string_view parameters;     // Names with a space between, or "*" to take any arguments as they come.
  Value (*function)(const Call&);  // Null for a method that the sandbox forbids.
};

struct Call {
  Heap& heap;
  const Builtin& builtin;
  Value self;           // What is filtered or tested, or whose method is called.
  Arguments arguments;  // Those given by name are in their parameters' places.

  Value optional(size_t index, Value fallback = {}) const;
  Value required(size_t index) const;
  // Whether the argument is there and is not none.
  bool given(size_t index) const { return !optional(index, Value::none()).is(Kind::kNone); }
  bool flag(size_t index) const { return optional(index).truthy(); }
  int64_t integer(size_t index, int64_t fallback) const {
    return optional(index, Value::integer(fallback)).as_int();
  }
  // For "*": absent if there is no such argument.
  Value named(std::string_view name) const;
};

Value call_builtin(Heap& heap, const Builtin& builtin, Value self, const Arguments& arguments);
// A value that calls `builtin` on `self`.
Value bind_builtin(Heap& heap, const Builtin& builtin, Value self);

// Each gives null for an unknown name.
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_global(std::string_view name);
const Builtin* find_method(Value owner, std::string_view name);

// The tables, one to a file.
using Builtins = std::span<const Builtin>;
Builtins text_filters();
Builtins number_filters();
Builtins sequence_filters();
Builtins value_tests();
Builtins global_functions();
Builtins string_methods();
Builtins list_methods();
Builtins dict_methods();

}  // namespace onset::jinja
