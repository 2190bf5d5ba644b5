#pragma once

#include <filesystem>
#include <vector>

#include "base/json.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/vocabulary.h"

namespace onset::tokenizer {

struct TokenizerFile {
  Json settings;  // All but the model's vocabulary and merges.
  Vocabulary vocabulary;
  std::vector<Merge> merges;
};

// Reads a tokenizer.json that holds a BPE model, or throws a Failure.
TokenizerFile read_tokenizer_file(const std::filesystem::path& path);

}  // namespace onset::tokenizer
