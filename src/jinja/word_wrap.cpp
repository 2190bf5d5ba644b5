#include "jinja/word_wrap.h"

#include "jinja/strings.h"
#include "jinja/unicode.h"

namespace onset::jinja {
namespace {

// Wraps one line. Positions count characters. A piece is a run of spaces, a dash, or a word up to a hyphen.
class LineWrapper {
 public:
  LineWrapper(Heap& heap, Value line, const WrapStyle& style)
      : heap_(heap), characters_(iterate(heap, line)), size_(std::ssize(characters_)), style_(style) {}

  void write(TextBuilder& out) const {
    bool wrote_any = false;
    // The piece from `next` to `next_end` is the first that has no place yet.
    for (int64_t next = 0, next_end = piece_end(0); next < size_;) {
      const auto take_piece = [&] { next_end = piece_end(next = next_end); };
      if (wrote_any && is_blank(next, next_end)) take_piece();
      const int64_t start = next;
      int64_t last_piece = start;
      for (; next < size_ && next_end - start <= style_.width; take_piece()) last_piece = next;

      if (next_end - next > style_.width && (style_.break_long_words || next == start)) {
        last_piece = next;
        if (style_.break_long_words) {
          next = break_point(next, start + style_.width);
        } else {
          take_piece();
        }
      }
      const int64_t end = is_blank(last_piece, next) ? last_piece : next;
      if (end == start) continue;
      if (std::exchange(wrote_any, true)) out << style_.line_end;
      for (int64_t i = start; i < end; ++i) out << characters_[i].text();
    }
  }

 private:
  int32_t code_at(int64_t i) const {
    heap_.spend(1);
    return i >= 0 && i < size_ ? decode_character(characters_[i].text()) : 0;
  }
  bool is_gap(int64_t i) const { return code_at(i) == ' ' || code_at(i) == '\t'; }
  bool is_blank(int64_t start, int64_t end) const {
    while (start < end && is_space(code_at(start))) ++start;
    return start == end;
  }
  bool is_hyphen(int64_t i) const { return code_at(i) == '-'; }
  bool is_alphabetic(int64_t i) const { return is_letter(code_at(i)) || code_at(i) == '_'; }
  bool is_in_word(int64_t i) const { return is_alphabetic(i) || is_numeric(code_at(i)); }

  // The end of the dash ("--") that starts at `i` between two words, or else `i`.
  int64_t dash_end(int64_t i) const {
    if (!style_.break_on_hyphens || !is_hyphen(i)) return i;
    if (!is_in_word(i - 1) && std::u32string_view(U"!\"'&.,?").find(code_at(i - 1)) == kNotFound) return i;
    int64_t end = i;
    while (is_hyphen(end)) ++end;
    return end - i >= 2 && is_in_word(end) ? end : i;
  }

  // Whether `i` is a hyphen with two letters on each side.
  bool joins_words(int64_t i) const {
    return style_.break_on_hyphens && is_hyphen(i) && is_alphabetic(i - 1) &&
           is_alphabetic(is_hyphen(i - 2) ? i - 3 : i - 2) && is_alphabetic(i + 1) &&
           is_alphabetic(is_hyphen(i + 2) ? i + 3 : i + 2);
  }

  int64_t piece_end(int64_t start) const {
    int64_t end = dash_end(start);
    if (end > start || start == size_) return end;
    const bool gap = is_gap(start);
    for (++end; end < size_ && is_gap(end) == gap && dash_end(end) == end; ++end) {
      if (joins_words(end)) return end + 1;
    }
    return end;
  }

  // Where to cut a long word: after the last hyphen that fits and follows something else, or at `limit`.
  int64_t break_point(int64_t start, int64_t limit) const {
    int64_t first_other = start;
    while (first_other < limit && is_hyphen(first_other)) ++first_other;
    for (int64_t i = limit - 1; style_.break_on_hyphens && i > first_other; --i) {
      if (is_hyphen(i)) return i + 1;
    }
    return limit;
  }

  Heap& heap_;
  Items characters_;
  int64_t size_;
  const WrapStyle& style_;
};

}  // namespace

Value wrap_words(Heap& heap, Value text, const WrapStyle& style) {
  if (style.width <= 0) reject("'wordwrap' needs a width above zero");
  TextBuilder out(heap);
  const Items lines = split_lines(heap, text, false).items();
  for (size_t i = 0; i < lines.size(); ++i) {
    LineWrapper(heap, lines[i], style).write(out << (i > 0 ? style.line_end : ""));
  }
  return out.finish();
}

}  // namespace onset::jinja
