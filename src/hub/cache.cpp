#include "hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "base/json.h"
#include "base/log.h"
#include "hub/names.h"
#include "hub/settings.h"

namespace onset::hub {
namespace {

namespace fs = std::filesystem;

std::string repo_folder_name(std::string repo_id) {
  const size_t slash = repo_id.find('/');
  if (slash != repo_id.npos) repo_id.replace(slash, 1, "--");
  return "models--" + repo_id;
}

void create_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_to_write(folder, error.value());
}

// Has `make` create a file beside `path`, then renames it, so that no reader sees half of it.
template <class Make>
void replace_atomically(const fs::path& path, Make make) {
  create_folder(path.parent_path());
  const fs::path draft = fmt::format("{}.{:08x}.tmp", path.string(), std::random_device()());
  try {
    make(draft);
    if (::rename(draft.c_str(), path.c_str()) != 0) fail_to_write(path, errno);
  } catch (const Failure&) {
    ::unlink(draft.c_str());
    throw;
  }
}

}  // namespace

void fail_to_write(const fs::path& path, int number) {
  if (number == ENOSPC || number == EDQUOT) {
    fail(ErrorCode::kIo,
         "the disk is full: cannot write {}; free some space, or choose another cache with "
         "--download-dir or HF_HOME",
         path.string());
  }
  fail(ErrorCode::kIo, "cannot write {}: {}; choose another cache with --download-dir or HF_HOME",
       path.string(), std::generic_category().message(number));
}

Descriptor open_for_writing(const fs::path& path, int flags) {
  create_folder(path.parent_path());
  Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666));
  if (file.get() < 0) fail_to_write(path, errno);
  return file;
}

void write_all(const Descriptor& file, const fs::path& path, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      fail_to_write(path, errno);
    }
  }
}

RepoCache::RepoCache(const fs::path& cache_dir, const std::string& repo_id)
    : root_(cache_dir / repo_folder_name(repo_id)), locks_(cache_dir / ".locks" / root_.filename()) {}

std::optional<std::string> RepoCache::find_commit(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  const Result<std::string> text = read_file(root_ / "refs" / revision);
  if (!text.ok() || !is_commit(trimmed(*text))) return std::nullopt;
  return trimmed(*text);
}

bool RepoCache::holds(const std::string& commit, const std::string& file) const {
  std::error_code ignored;
  return fs::is_regular_file(snapshot(commit) / file, ignored);
}

bool RepoCache::marked_absent(const std::string& commit, const std::string& file) const {
  std::error_code ignored;
  return fs::is_regular_file(root_ / ".no_exist" / commit / file, ignored);
}

std::optional<std::vector<std::string>> RepoCache::listing(const std::string& commit) const {
  const Result<Json> tree = read_json_object(root_ / "trees" / (commit + ".json"));
  if (!tree.ok()) return std::nullopt;
  const Json* version = find_member(*tree, "format_version");
  const Json* files = find_member(*tree, "files");
  if (version == nullptr || *version != 1 || files == nullptr || !files->is_object()) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& entry : files->items()) names.push_back(entry.key());
  return names;
}

fs::path RepoCache::create_blob_folder() const {
  create_folder(root_ / "blobs");
  return root_ / "blobs";
}

Descriptor RepoCache::lock_blob(const std::string& etag) const {
  const fs::path path = locks_ / (etag + ".lock");
  bool announced = false;
  for (;;) {
    Descriptor lock = open_for_writing(path, 0);
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return lock;  // This file system has no locks. The checksum still guards us.
      if (!std::exchange(announced, true)) {
        log::info("waiting for another process that is downloading the same file ({})", path.string());
      }
      if (::flock(lock.get(), LOCK_EX) != 0) continue;
    }
    // Some holders delete the file as they leave, and a lock on a deleted file keeps nobody out.
    struct stat held {};
    if (::fstat(lock.get(), &held) != 0 || held.st_nlink > 0) return lock;
  }
}

void RepoCache::link(const std::string& commit, const std::string& file, const std::string& etag) const {
  const fs::path path = snapshot(commit) / file;
  replace_atomically(path, [&](const fs::path& draft) {
    std::error_code error;
    fs::create_symlink(blob(etag).lexically_relative(path.parent_path()), draft, error);
    if (error) fs::copy_file(blob(etag), draft, error);  // Not every file system has links.
    if (error) fail_to_write(path, error.value());
  });
}

void RepoCache::mark_absent(const std::string& commit, const std::string& file) const {
  if (!marked_absent(commit, file)) open_for_writing(root_ / ".no_exist" / commit / file, 0);
}

void RepoCache::set_commit(const std::string& revision, const std::string& commit) const {
  if (find_commit(revision) == commit) return;
  replace_atomically(root_ / "refs" / revision,
                     [&](const fs::path& draft) { write_all(open_for_writing(draft, 0), draft, commit); });
}

}  // namespace onset::hub
