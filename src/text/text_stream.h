#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "text/tokenizer.h"

namespace onset {

struct TextStreamOptions {
  std::vector<std::string> stop;  // None may be empty.
  bool include_stop = false;
  bool skip_special_tokens = true;
  int min_tokens = 0;  // A stop string that ends within this many tokens does not count.
};

// Turns one sequence's output tokens into text. Each piece is valid UTF-8 and holds no part of a stop string;
// text that can no longer become one goes out at once.
class TextStream {
 public:
  // `prompt` is read only here: some tokenizers drop a leading space at the start of a text, but not after
  // one.
  TextStream(const Tokenizer& tokenizer, std::span<const TokenId> prompt, TextStreamOptions options);
  // A new stream with `sibling`'s options. The two share the stop strings' tables, which may be large.
  TextStream(const TextStream& sibling, std::span<const TokenId> prompt);
  TextStream(TextStream&&) noexcept;
  ~TextStream();

  // Appends to `out` what may be sent now. Not to be called once a stop string has matched.
  void push(TokenId token, std::string& out);
  // Appends what was held back.
  void finish(std::string& out);
  std::optional<std::string_view> matched_stop() const;

 private:
  struct Rules;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onset
