#pragma once

#include "jinja/syntax.h"

namespace onset::jinja {

// Whether some loop runs over `x.member` or `x['member']`: directly, or after it has passed through
// variables, macro arguments, filters or slices. Variables are told apart by name only.
bool has_loop_over_member(const Program& program, std::string_view member);

}  // namespace onset::jinja
