#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <array>
#include <unordered_map>

namespace onset::tokenizer {
namespace {

constexpr std::array kSpecialRoles = {"bos_token", "eos_token", "unk_token", "sep_token",
                                      "pad_token", "cls_token", "mask_token"};

// A token is its text alone, or an object.
AddedToken read_added_token(const Setting& entry, bool special_by_default) {
  if (entry.is_text()) return {.content = std::string(entry.text()), .special = special_by_default};
  const bool special = entry["special"].flag(special_by_default);
  return {.content = std::string(entry["content"].text()),
          .special = special,
          .normalized = entry["normalized"].flag(!special),
          .single_word = entry["single_word"].flag(false),
          .lstrip = entry["lstrip"].flag(false),
          .rstrip = entry["rstrip"].flag(false)};
}

class AddedTokenList {
 public:
  explicit AddedTokenList(Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  // As in `tokenizers`, a new token takes the next id, whatever id the file gives it.
  void put(AddedToken token) {
    if (token.content.empty()) return;
    if (AddedToken* known = find(token.content)) {
      token.id = known->id;
      token.special |= known->special;
      *known = std::move(token);
      return;
    }
    token.id = vocabulary_.find(token.content);
    if (token.id == kNoToken) token.id = vocabulary_.append(token.content);
    positions_.emplace(token.content, tokens_.size());
    tokens_.push_back(std::move(token));
  }

  // Makes sure that a token which the settings name is there. Null if its text is empty.
  AddedToken* require(const Setting& entry) {
    AddedToken token = read_added_token(entry, true);
    token.special = true;
    if (find(token.content) == nullptr) put(token);
    return find(token.content);
  }

  std::vector<AddedToken> take() { return std::move(tokens_); }

 private:
  AddedToken* find(const std::string& content) {
    const auto found = positions_.find(content);
    return found == positions_.end() ? nullptr : &tokens_[found->second];
  }

  Vocabulary& vocabulary_;
  std::vector<AddedToken> tokens_;
  std::unordered_map<std::string, size_t> positions_;
};

// The members of an object whose keys are decimal ids.
std::vector<Setting> in_id_order(const Setting& tokens_by_id) {
  std::vector<Setting> entries = tokens_by_id.items();
  std::stable_sort(entries.begin(), entries.end(), [](const Setting& left, const Setting& right) {
    return std::pair(left.key().size(), left.key()) < std::pair(right.key().size(), right.key());
  });
  return entries;
}

}  // namespace

AddedTokens read_added_tokens(const AddedTokenSources& sources, const Normalizer& normalizer,
                              Vocabulary& vocabulary) {
  AddedTokenList list(vocabulary);
  const Setting configured = sources.config["added_tokens_decoder"];
  for (const Setting& entry : sources.tokenizer["added_tokens"].items())
    list.put(read_added_token(entry, false));
  for (const Setting& entry : in_id_order(configured)) list.put(read_added_token(entry, false));

  // special_tokens_map.json counts only in folders from before added_tokens_decoder.
  const auto named = [&](std::string_view key) {
    return !configured && sources.special_tokens_map[key] ? sources.special_tokens_map[key]
                                                          : sources.config[key];
  };
  std::optional<TokenId> eos;
  for (const std::string_view role : kSpecialRoles) {
    const Setting entry = named(role);
    AddedToken* token = entry ? list.require(entry) : nullptr;
    if (token == nullptr) continue;
    token->special = true;
    if (role == "eos_token") eos = token->id;
  }
  for (const std::string_view key : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const Setting& entry : named(key).items()) list.require(entry);
  }

  AddedTokens added{list.take(), eos};
  std::string storage;
  for (AddedToken& token : added.tokens) {
    token.spelling =
        token.normalized ? normalizer.apply(token.content, storage) : std::string_view(token.content);
  }
  return added;
}

}  // namespace onset::tokenizer
