#pragma once

#include <string>
#include <string_view>

namespace onset::tokenizer {

enum class RecentCharacters {
  kAsPcre2Knows,
  kListed,  // Spelt out beside their category: exact with any PCRE2, but slower.
};

// Rewrites a pattern for Oniguruma, which `tokenizers` uses, to mean the same to PCRE2. Throws a Failure
// that names any construct whose meaning would differ.
std::string to_pcre2_syntax(std::string_view pattern, RecentCharacters recent);

}  // namespace onset::tokenizer
