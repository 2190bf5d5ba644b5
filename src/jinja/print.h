// Values as Python prints them.
#pragma once

#include "jinja/value.h"

namespace onset::jinja {

void write_str(TextBuilder& out, Value value);
void write_repr(TextBuilder& out, Value value);
// A string stays as it is, marked safe or not.
Value to_str(Heap& heap, Value value);
Value to_repr(Heap& heap, Value value);
// Escapes for HTML, unless the value is marked safe. The result is marked safe.
Value escape_html(Heap& heap, Value value);
// The shortest digits that read back as `value`.
std::string float_repr(double value);

}  // namespace onset::jinja
