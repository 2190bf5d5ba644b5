#include "hub/snapshot.h"

#include <algorithm>
#include <set>

#include "base/json.h"
#include "hub/names.h"

namespace onset::hub {
namespace {

std::string missing_weights(const RepoCache& cache, const std::string& commit) {
  if (cache.holds(commit, kWeightsFile)) return {};
  if (!cache.holds(commit, kIndexFile)) return kWeightsFile;
  const Result<std::vector<std::string>> shards = read_shard_names(cache.snapshot(commit) / kIndexFile);
  if (!shards.ok()) return kIndexFile;
  for (const std::string& shard : *shards) {
    if (!cache.holds(commit, shard)) return shard;
  }
  return {};
}

}  // namespace

bool is_named_template(std::string_view path) {
  const std::string prefix = std::string(kTemplateFolder) + '/';
  return path.starts_with(prefix) && path.ends_with(".jinja") && is_safe_name(path.substr(prefix.size()));
}

Result<std::vector<std::string>> read_shard_names(const std::filesystem::path& index) {
  const Result<Json> json = read_json_object(index);
  if (!json.ok()) return json.error();
  const Json* weight_map = find_member(*json, "weight_map");
  if (weight_map == nullptr || !weight_map->is_object() || weight_map->empty()) {
    return make_error(ErrorCode::kInvalid, "{} has no weight_map; choose another revision or model",
                      index.string());
  }
  std::set<std::string> names;
  for (const Json& shard : *weight_map) {
    if (!shard.is_string() || !is_safe_path(shard.get_ref<const std::string&>())) {
      return make_error(ErrorCode::kInvalid,
                        "{} names a shard that is not a path inside the repository; choose another revision "
                        "or model",
                        index.string());
    }
    names.insert(shard.get_ref<const std::string&>());
  }
  return std::vector(names.begin(), names.end());
}

Inventory take_inventory(const RepoCache& cache, const std::string& commit, bool weights) {
  const auto lacking = [](std::string file) { return Inventory{.missing = std::move(file), .unknown = {}}; };
  const std::optional<std::vector<std::string>> listing = cache.listing(commit);
  const auto is_settled = [&](const std::string& file) {
    if (cache.holds(commit, file)) return true;
    if (listing) return std::find(listing->begin(), listing->end(), file) == listing->end();
    return cache.marked_absent(commit, file);
  };

  const bool needs_config = weights || !cache.holds(commit, kTokenizerFile);
  if (needs_config && !cache.holds(commit, kConfigFile)) return lacking(kConfigFile);
  if (!is_settled(kTokenizerFile)) return lacking(kTokenizerFile);
  if (weights) {
    if (std::string file = missing_weights(cache, commit); !file.empty()) return lacking(std::move(file));
  }

  Inventory inventory;
  std::vector<std::string> wanted(kOptionalFiles.begin(), kOptionalFiles.end());
  wanted.emplace_back(kConfigFile);
  if (listing) std::copy_if(listing->begin(), listing->end(), std::back_inserter(wanted), is_named_template);
  for (const std::string& file : wanted) {
    if (is_settled(file)) continue;
    if (listing) return lacking(file);
    inventory.unknown.push_back(file);
  }
  return inventory;
}

}  // namespace onset::hub
