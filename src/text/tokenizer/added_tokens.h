// Tokens that are found in the text as they stand, before the model sees it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/setting.h"
#include "text/tokenizer/vocabulary.h"

namespace onset::tokenizer {

struct AddedToken {
  std::string content;
  std::string
      spelling{};  // What is looked for in text, and what is decoded: the content, normalized if asked.
  TokenId id = kNoToken;
  bool special = false;
  bool normalized = false;   // Found after normalization, not before.
  bool single_word = false;  // Not found inside a word.
  bool lstrip = false;       // Takes the white space before it.
  bool rstrip = false;
};

struct AddedTokenSources {
  Setting tokenizer;           // tokenizer.json
  Setting config;              // tokenizer_config.json
  Setting special_tokens_map;  // special_tokens_map.json
};

struct AddedTokens {
  std::vector<AddedToken> tokens;
  std::optional<TokenId> eos;
};

// Gathers the tokens as `transformers` does, and appends the new ones to the vocabulary.
AddedTokens read_added_tokens(const AddedTokenSources& sources, const Normalizer& normalizer,
                              Vocabulary& vocabulary);

}  // namespace onset::tokenizer
