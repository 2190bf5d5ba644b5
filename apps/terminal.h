#pragma once

#include <string>
#include <string_view>

#include "local_generation.h"

namespace onset {

// Writes a model's text to standard output at once. On a terminal, control characters are shown, not obeyed.
// Throws Failure.
void print_text(std::string_view text);

// One line on standard error: token counts, time to the first token, and speed.
void print_timing(const LocalReply& reply);

// Without a byte order mark, and with plain line ends.
std::string clean_input(std::string_view text);

}  // namespace onset
