// Python's string operations, shared by methods and filters. A result keeps its source's mark of safety.
#pragma once

#include "jinja/value.h"

namespace onset::jinja {

inline constexpr size_t kNotFound = std::string_view::npos;

// Byte offsets, or kNotFound.
size_t find_text(Heap& heap, std::string_view text, std::string_view part);
size_t find_last_text(Heap& heap, std::string_view text, std::string_view part);

enum class Side { kLeft, kRight, kBoth };
enum class LetterCase { kLower, kUpper, kFolded, kSwapped, kCapitalized, kTitle };

// Removes white space, or any of `characters` if that is neither none nor absent.
Value strip_text(Heap& heap, Value text, Side side, Value characters);
Value pad_text(Heap& heap, Value text, Side side, int64_t width, std::string_view fill);
Value change_case(Heap& heap, Value text, LetterCase wanted);
// A negative `limit` is no limit.
Value replace_text(Heap& heap, Value text, std::string_view from, std::string_view to, int64_t limit);
// Splits at `separator`, or at runs of white space if that is none or absent, starting from `side`.
Value split_text(Heap& heap, Value text, Side side, Value separator, int64_t limit);
Value split_lines(Heap& heap, Value text, bool keep_ends);
// Whether there is a cased character, and all of them are in upper case, or else all in lower case.
bool is_all_in_case(Heap& heap, std::string_view text, LetterCase wanted);

}  // namespace onset::jinja
