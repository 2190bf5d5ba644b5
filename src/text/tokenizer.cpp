#include "text/tokenizer.h"

#include <cstdlib>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "text/optional_files.h"
#include "text/tokenizer/added_token_finder.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/decoder.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/tokenizer/unicode.h"

namespace onset {
namespace {

// The allocator would otherwise keep the parser's buffers, which are several times the file's size.
void release_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace

struct Tokenizer::Parts {
  Parts(tokenizer::TokenizerFile& file, const tokenizer::AddedTokenSources& sources)
      : vocabulary(std::move(file.vocabulary)),
        normalizer(sources.tokenizer["normalizer"]),
        added(tokenizer::read_added_tokens(sources, normalizer, vocabulary)),
        pre_tokenizer(sources.tokenizer["pre_tokenizer"]),
        model(sources.tokenizer["model"], vocabulary, file.merges,
              pre_tokenizer.yields_raw_bytes() ? tokenizer::WordForm::kBytes : tokenizer::WordForm::kText),
        frame(tokenizer::read_post_processor(sources.tokenizer["post_processor"], vocabulary.size())),
        decoder(sources.tokenizer["decoder"], vocabulary, added.tokens) {
    for (const tokenizer::AddedToken& token : added.tokens) {
      (token.normalized ? normalized_finder : raw_finder).add(token);
    }
  }

  void encode(std::string_view text, std::vector<TokenId>& out) const {
    using tokenizer::OnPiece;
    using tokenizer::Piece;
    tokenizer::BpeEncoder encoder(model, out);
    std::string storage;
    const OnPiece on_word = [&](const Piece& word) { encoder.encode(word.text); };
    const OnPiece on_normalized = [&](const Piece& piece) { pre_tokenizer.split(piece, on_word); };
    raw_finder.split({text, true}, out, [&](const Piece& piece) {
      normalized_finder.split({normalizer.apply(piece.text, storage), piece.starts_input}, out,
                              on_normalized);
    });
  }

  tokenizer::Vocabulary vocabulary;
  tokenizer::Normalizer normalizer;
  tokenizer::AddedTokens added;
  tokenizer::PreTokenizer pre_tokenizer;
  tokenizer::BpeModel model;
  tokenizer::SpecialFrame frame;
  tokenizer::Decoder decoder;
  tokenizer::AddedTokenFinder raw_finder;
  tokenizer::AddedTokenFinder normalized_finder;
};

Result<std::unique_ptr<Tokenizer>> Tokenizer::load(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "tokenizer.json";
  if (is_absent_file(path)) {
    return make_error(ErrorCode::kNotFound,
                      "{} has no tokenizer.json; name a folder that has one with --tokenizer",
                      folder.string());
  }
  auto loaded = capture([&] {
    const std::filesystem::path config_path = folder / "tokenizer_config.json";
    const std::filesystem::path map_path = folder / "special_tokens_map.json";
    const Json config = read_optional_json_object(config_path);
    const Json map = read_optional_json_object(map_path);
    tokenizer::TokenizerFile file = tokenizer::read_tokenizer_file(path);
    const tokenizer::AddedTokenSources sources{
        {file.settings, path.string()}, {config, config_path.string()}, {map, map_path.string()}};
    return std::unique_ptr<Tokenizer>(new Tokenizer(std::make_unique<Parts>(file, sources)));
  });
  release_free_memory();
  return loaded;
}

Tokenizer::Tokenizer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Tokenizer::~Tokenizer() = default;

Result<std::vector<TokenId>> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  if (!tokenizer::is_valid_utf8(text)) {
    return make_error(ErrorCode::kInvalid, "the text is not valid UTF-8; convert it to UTF-8");
  }
  return capture([&] {
    const tokenizer::SpecialFrame& frame = parts_->frame;
    std::vector<TokenId> tokens;
    if (add_special_tokens) tokens = frame.before;
    parts_->encode(text, tokens);
    if (add_special_tokens) tokens.insert(tokens.end(), frame.after.begin(), frame.after.end());
    return tokens;
  });
}

std::string Tokenizer::decode(std::span<const TokenId> tokens, bool skip_special_tokens) const {
  tokenizer::Detokenizer detokenizer(parts_->decoder, skip_special_tokens);
  std::string text;
  for (const TokenId token : tokens) detokenizer.push(token, text);
  detokenizer.finish(text);
  return text;
}

std::string_view Tokenizer::token_bytes(TokenId token) const { return parts_->decoder.bytes(token); }
std::string_view Tokenizer::token_name(TokenId token) const { return parts_->vocabulary.name(token); }
bool Tokenizer::is_special(TokenId token) const { return parts_->decoder.is_special(token); }
int Tokenizer::vocab_size() const { return parts_->vocabulary.size(); }
std::optional<TokenId> Tokenizer::eos_token() const { return parts_->added.eos; }
const tokenizer::Decoder& Tokenizer::decoder() const { return parts_->decoder; }

}  // namespace onset
