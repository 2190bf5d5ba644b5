// Which files serving needs, and whether a cached snapshot has them.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "hub/cache.h"

namespace onset::hub {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kTokenizerFile = "tokenizer.json";
inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kIndexFile = "model.safetensors.index.json";
inline constexpr const char* kTemplateFolder = "additional_chat_templates";

// A model loads without these, but would then behave differently if its repository has them.
inline constexpr std::array kOptionalFiles = {"generation_config.json", "tokenizer_config.json",
                                              "special_tokens_map.json", "chat_template.jinja",
                                              "chat_template.json"};

bool is_named_template(std::string_view path);

// The distinct files that a safetensors index names, all safe paths.
Result<std::vector<std::string>> read_shard_names(const std::filesystem::path& index);

struct Inventory {
  // A file that the model must have, or is known to have, and the snapshot lacks. Empty if there is none.
  std::string missing;
  // Optional files that are not cached, where nothing says whether the repository has them.
  std::vector<std::string> unknown;
};

Inventory take_inventory(const RepoCache& cache, const std::string& commit, bool weights);

}  // namespace onset::hub
