#include "text/tokenizer/decoder.h"

#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/pre_tokenizer.h"

namespace onset::tokenizer {

Decoder::Decoder(const Setting& decoder, const Vocabulary& vocabulary,
                 std::span<const AddedToken> added_tokens)
    : vocabulary_(vocabulary), special_(vocabulary.size()) {
  Stage stage = Stage::kNames;
  for (const Setting& step : decoder.steps("decoders")) add_step(step, stage);
  if (!decoder) {  // `tokenizers` then puts a space between names.
    steps_.emplace_back([](std::string& token, bool is_first) { token.insert(0, is_first ? "" : " "); });
  }
  for (const AddedToken& token : added_tokens) {
    special_[token.id] = token.special;
    if (token.spelling != token.content) respelt_[token.id] = token.spelling;
  }
  for (TokenId token = 0; token < vocabulary.size(); ++token) {
    bytes_.set(token, vocabulary.name(token).empty() ? std::string() : spell(token, false));
  }
}

void Decoder::add_step(const Setting& step, Stage& stage) {
  const std::string_view type = step["type"].text();
  if (type == "Fuse") {
    stage = Stage::kFused;
  } else if (type == "Strip" && stage == Stage::kFused && strip_count_ == 0) {
    if (step["stop"].count() > 0) step["stop"].unsupported("only 0 is");
    strip_character_ = step["content"].character();
    strip_count_ = step["start"].count();
  } else if (type == "ByteLevel" && stage == Stage::kNames) {
    steps_.emplace_back([](std::string& token, bool /*is_first*/) {
      if (std::optional<std::string> bytes = from_byte_level(token)) token = std::move(*bytes);
    });
    stage = Stage::kFused;
  } else if (type == "ByteFallback" && stage == Stage::kNames) {
    steps_.emplace_back([](std::string& token, bool /*is_first*/) {
      if (const std::optional<char> byte = fallback_byte(token)) token = *byte;
    });
    broken_ = BrokenCharacter::kReplacementPerByte;
    stage = Stage::kBytes;
  } else if (type == "Replace" && stage == Stage::kNames) {
    const std::shared_ptr<const Pattern> pattern = Pattern::from_setting(step["pattern"]);
    steps_.emplace_back([pattern, content = std::string(step["content"].text())](std::string& token, bool) {
      token = pattern->replace_all(token, content);
    });
  } else if (type == "Metaspace" && stage == Stage::kNames) {
    const std::shared_ptr<const Pattern> marker = Pattern::literal(step["replacement"].character());
    const bool prepends = read_prepend_scheme(step) != PrependScheme::kNever;
    steps_.emplace_back([marker, prepends](std::string& token, bool is_first) {
      token = marker->replace_all(token, is_first && prepends ? "" : " ");
    });
  } else {
    step["type"].unsupported(
        "Replace or Metaspace, then ByteLevel or ByteFallback, Fuse and Strip are, in that order");
  }
}

std::string Decoder::spell(TokenId token, bool is_first) const {
  const auto respelt = respelt_.find(token);
  std::string text(respelt != respelt_.end() ? std::string_view(respelt->second) : vocabulary_.name(token));
  for (const auto& step : steps_) step(text, is_first);
  return text;
}

Detokenizer::Detokenizer(const Decoder& decoder, bool skip_special_tokens)
    : decoder_(decoder),
      skip_special_tokens_(skip_special_tokens),
      strip_count_(decoder.strip_count_),
      assembler_(decoder.broken_) {}

void Detokenizer::continue_after(std::span<const TokenId> prompt) {
  std::string unused;
  for (const TokenId token : prompt) {
    if (!is_first_ && strip_count_ == 0) break;
    push(token, unused);
  }
  finish(unused);
}

void Detokenizer::push(TokenId token, std::string& out) {
  if (decoder_.vocabulary_.name(token).empty() || (skip_special_tokens_ && decoder_.is_special(token)))
    return;
  const size_t start = out.size();
  if (std::exchange(is_first_, false)) {
    assembler_.push(decoder_.spell(token, true), out);
  } else {
    assembler_.push(decoder_.bytes(token), out);
  }
  strip_start(out, start);
}

void Detokenizer::finish(std::string& out) {
  const size_t start = out.size();
  assembler_.flush(out);
  strip_start(out, start);
}

void Detokenizer::strip_start(std::string& out, size_t start) {
  const std::string& character = decoder_.strip_character_;
  while (strip_count_ > 0 && start < out.size()) {
    if (out.compare(start, character.size(), character) == 0) {
      out.erase(start, character.size());
      --strip_count_;
    } else {
      strip_count_ = 0;
    }
  }
}

}  // namespace onset::tokenizer
