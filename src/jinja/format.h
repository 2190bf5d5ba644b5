// Python's two ways to format a string.
#pragma once

#include "jinja/value.h"

namespace onset::jinja {

// `pattern % values`
Value percent_format(Heap& heap, Value pattern, Value values);
// `pattern.format(arguments)`
Value brace_format(Heap& heap, Value pattern, const Arguments& arguments);

}  // namespace onset::jinja
