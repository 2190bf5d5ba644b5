#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "contract/token.h"

namespace onset {

namespace tokenizer {
class Decoder;
}

// A Hugging Face tokenizer. It never changes after loading, so any thread may use it.
class Tokenizer {
 public:
  // Reads tokenizer.json, and tokenizer_config.json if it is there.
  static Result<std::unique_ptr<Tokenizer>> load(const std::filesystem::path& folder);
  ~Tokenizer();

  // Fails if `text` is not valid UTF-8.
  Result<std::vector<TokenId>> encode(std::string_view text, bool add_special_tokens) const;
  // Always valid UTF-8. An id that the tokenizer lacks gives no text: models pad their vocabulary.
  std::string decode(std::span<const TokenId> tokens, bool skip_special_tokens) const;

  // The bytes that a token adds in the middle of a text. They may be part of a character.
  std::string_view token_bytes(TokenId token) const;
  // The token as the vocabulary spells it, such as "Ġthe".
  std::string_view token_name(TokenId token) const;
  bool is_special(TokenId token) const;
  // One more than the highest id.
  int vocab_size() const;
  std::optional<TokenId> eos_token() const;

 private:
  friend class TextStream;

  struct Parts;
  explicit Tokenizer(std::unique_ptr<Parts> parts);
  const tokenizer::Decoder& decoder() const;

  std::unique_ptr<Parts> parts_;
};

}  // namespace onset
