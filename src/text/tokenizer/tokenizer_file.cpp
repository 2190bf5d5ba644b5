#include "text/tokenizer/tokenizer_file.h"

#include <simdjson.h>

#include "base/file.h"
#include "text/tokenizer/setting.h"

namespace onset::tokenizer {
namespace {

namespace dom = simdjson::dom;

constexpr uint64_t kMaxFileBytes = uint64_t{512} << 20;

[[noreturn]] void damaged(const std::filesystem::path& path, std::string_view problem) {
  fail(ErrorCode::kInvalid, "{}: {}; repair the file or download it again", path.string(), problem);
}

dom::object parse_file(const std::filesystem::path& path, dom::parser& parser) {
  const InputFile file = InputFile::open(path).or_throw();
  if (file.size() > kMaxFileBytes)
    damaged(path, fmt::format("over the limit of {} MiB", kMaxFileBytes >> 20));
  std::string buffer(file.size() + simdjson::SIMDJSON_PADDING, ' ');
  file.read(0, std::as_writable_bytes(std::span(buffer).first(file.size()))).or_throw();
  std::string_view text(buffer.data(), file.size());
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.starts_with("version https://git-lfs")) {
    fail(ErrorCode::kInvalid, "{} is a Git LFS pointer, not the tokenizer; run `git lfs pull`",
         path.string());
  }

  dom::element root;
  simdjson::error_code error = parser.allocate(text.size(), kMaxJsonDepth);
  if (!error) error = parser.parse(text.data(), text.size(), /*realloc_if_needed=*/false).get(root);
  if (error == simdjson::DEPTH_ERROR) {
    damaged(path, fmt::format("nested deeper than the limit of {} levels", kMaxJsonDepth));
  }
  if (error) damaged(path, fmt::format("invalid JSON ({})", simdjson::error_message(error)));
  dom::object object;
  if (root.get(object)) damaged(path, "expected a JSON object");
  return object;
}

Json copy_members(dom::object object, std::initializer_list<const char*> keys) {
  Json copy = Json::object();
  for (const char* key : keys) {
    dom::element value;
    if (!object[key].get(value)) copy[key] = parse_json(simdjson::minify(value)).or_throw();
  }
  return copy;
}

Vocabulary read_vocabulary(dom::object model, const Setting& place) {
  dom::object entries;
  if (model["vocab"].get(entries) || entries.size() == 0) place.invalid("must map tokens to ids");
  if (entries.size() > kMaxVocabularySize) {
    place.invalid(fmt::format("has more than the limit of {} tokens", kMaxVocabularySize));
  }
  Vocabulary vocabulary(entries.size());
  for (const dom::key_value_pair entry : entries) {
    uint64_t id = 0;
    if (entry.value.get(id) || id >= kMaxVocabularySize) {
      place[entry.key].invalid(fmt::format("must be an id below {}", kMaxVocabularySize));
    }
    const auto token = static_cast<TokenId>(id);
    if (!vocabulary.name(token).empty()) place.invalid(fmt::format("gives the id {} twice", id));
    vocabulary.add_model_token(entry.key, token);
  }
  return vocabulary;
}

// A merge is spelt "left right" or ["left", "right"].
bool read_halves(dom::element merge, std::string_view& left, std::string_view& right) {
  if (dom::array pair; !merge.get(pair)) {
    return pair.size() == 2 && !pair.at(0).get(left) && !pair.at(1).get(right);
  }
  std::string_view line;
  if (merge.get(line)) return false;
  const size_t space = line.find(' ');
  if (space == std::string_view::npos || space != line.rfind(' ')) return false;
  left = line.substr(0, space);
  right = line.substr(space + 1);
  return true;
}

std::vector<Merge> read_merges(dom::object model, const Vocabulary& vocabulary, const Setting& place) {
  dom::array entries;
  if (model["merges"].get(entries)) place.invalid("must be a list");
  const auto token_of = [&](std::string_view name) {
    const TokenId token = vocabulary.find(name);
    if (token == kNoToken) place.invalid(fmt::format("needs \"{}\", which model.vocab lacks", excerpt(name)));
    return token;
  };
  std::vector<Merge> merges;
  merges.reserve(entries.size());
  std::string joined;
  for (const dom::element entry : entries) {
    if (std::string_view line; !entry.get(line) && line.starts_with("#version")) continue;
    std::string_view left;
    std::string_view right;
    if (!read_halves(entry, left, right) || left.empty() || right.empty()) {
      place.invalid(fmt::format("has {}, which is not a pair of tokens", excerpt(simdjson::minify(entry))));
    }
    merges.push_back({token_of(left), token_of(right), token_of(joined.assign(left).append(right))});
  }
  return merges;
}

}  // namespace

TokenizerFile read_tokenizer_file(const std::filesystem::path& path) {
  dom::parser parser;
  const dom::object root = parse_file(path, parser);
  dom::object model;
  if (root["model"].get(model)) damaged(path, "model must be an object");

  Json settings =
      copy_members(root, {"added_tokens", "normalizer", "pre_tokenizer", "post_processor", "decoder"});
  settings["model"] =
      copy_members(model, {"type", "dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix",
                           "fuse_unk", "byte_fallback", "ignore_merges"});
  const Setting place = Setting(settings, path.string())["model"];
  // Old files name no type, and only their merges tell BPE from the rest.
  if (place["type"] ? place["type"].text() != "BPE" : model["merges"].error() != simdjson::SUCCESS) {
    place["type"].unsupported("only BPE is");
  }
  Vocabulary vocabulary = read_vocabulary(model, place["vocab"]);
  std::vector<Merge> merges = read_merges(model, vocabulary, place["merges"]);
  return {std::move(settings), std::move(vocabulary), std::move(merges)};
}

}  // namespace onset::tokenizer
