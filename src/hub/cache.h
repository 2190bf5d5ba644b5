// One repository's folder in the Hugging Face cache. Other processes, ours or huggingface_hub's, may use it
// at the same time. Callers check every name with names.h first. Functions that write throw Failure.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace onset::hub {

class RepoCache {
 public:
  RepoCache(const std::filesystem::path& cache_dir, const std::string& repo_id);

  std::filesystem::path snapshot(const std::string& commit) const { return root_ / "snapshots" / commit; }
  std::filesystem::path blob(const std::string& etag) const { return root_ / "blobs" / etag; }
  std::filesystem::path partial_blob(const std::string& etag) const { return blob(etag + ".incomplete"); }

  std::optional<std::string> find_commit(const std::string& revision) const;
  bool holds(const std::string& commit, const std::string& file) const;
  bool marked_absent(const std::string& commit, const std::string& file) const;
  // All the files of a commit, if huggingface_hub has saved its listing.
  std::optional<std::vector<std::string>> listing(const std::string& commit) const;

  // Makes the folder of blobs, and returns it.
  std::filesystem::path create_blob_folder() const;
  // Waits until no other process writes this blob. Closing the descriptor lets the next one in.
  Descriptor lock_blob(const std::string& etag) const;
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;
  void mark_absent(const std::string& commit, const std::string& file) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

 private:
  std::filesystem::path root_;
  std::filesystem::path locks_;
};

// `number` is an errno value. A full disk gets its own message.
[[noreturn]] void fail_to_write(const std::filesystem::path& path, int number);
Descriptor open_for_writing(const std::filesystem::path& path, int flags);
void write_all(const Descriptor& file, const std::filesystem::path& path, std::string_view bytes);

}  // namespace onset::hub
