#include "hub/download.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "hub/checksum.h"
#include "hub/progress.h"

namespace onset::hub {
namespace {

constexpr uint64_t kMinBytesForProgress = 1'000'000;

std::optional<uint64_t> size_on_disk(const std::filesystem::path& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  return error ? std::nullopt : std::optional(size);
}

// A blob on its way. The caller holds its lock.
class PartialBlob {
 public:
  explicit PartialBlob(std::filesystem::path path)
      : path_(std::move(path)),
        file_(open_for_writing(path_, O_APPEND)),
        size_(size_on_disk(path_).value_or(0)) {}

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  void append(std::string_view bytes) {
    write_all(file_, path_, bytes);
    size_ += bytes.size();
  }

  void clear() {
    if (size_ > 0 && ::ftruncate(file_.get(), 0) != 0) fail_to_write(path_, errno);
    size_ = 0;
  }

  // The data reaches the disk before the name does, or a power cut could leave a short file that looks whole.
  void publish(const std::filesystem::path& blob) {
    if (::fsync(file_.get()) != 0 || ::rename(path_.c_str(), blob.c_str()) != 0) fail_to_write(blob, errno);
  }

 private:
  std::filesystem::path path_;
  Descriptor file_;
  uint64_t size_;
};

void receive_rest(RemoteRepo& remote, const RemoteFile& file, PartialBlob& partial, bool show_progress) {
  std::optional<Progress> progress;
  if (show_progress && file.size_bytes.value_or(0) >= kMinBytesForProgress) {
    progress.emplace(file.name, partial.size(), file.size_bytes.value_or(0));
  }
  const auto store = [&](uint64_t offset, std::string_view bytes) {
    if (offset == 0) partial.clear();
    if (file.size_bytes && partial.size() + bytes.size() > *file.size_bytes) {
      partial.clear();
      fail(ErrorCode::kIo, "the server sent more of {} than the {} bytes it announced; try again later",
           file.name, *file.size_bytes);
    }
    partial.append(bytes);
    if (progress) progress->update(partial.size());
  };
  remote.read(
      file, [&] { return partial.size(); }, store);
}

void download_blob(RemoteRepo& remote, const RepoCache& cache, const RemoteFile& file, bool show_progress) {
  PartialBlob partial(cache.partial_blob(file.etag));
  if (!file.size_bytes || partial.size() > *file.size_bytes) partial.clear();
  // The second try starts afresh, in case the fault lay in a part that an earlier run left.
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (partial.size() != file.size_bytes) receive_rest(remote, file, partial, show_progress);
    if (partial.size() == file.size_bytes.value_or(partial.size()) &&
        matches_etag(partial.path(), file.etag)) {
      partial.publish(cache.blob(file.etag));
      return;
    }
    partial.clear();
  }
  fail(ErrorCode::kIo, "{} arrived twice with a wrong checksum; check any proxy or mirror, and try again",
       file.name);
}

bool has_blob(const RepoCache& cache, const RemoteFile& file) {
  const std::optional<uint64_t> size = size_on_disk(cache.blob(file.etag));
  return size && *size == file.size_bytes.value_or(*size);
}

void check_free_space(const RepoCache& cache, const std::vector<RemoteFile>& files) {
  uint64_t needed_bytes = 0;
  for (const RemoteFile& file : files) {
    if (has_blob(cache, file)) continue;
    const uint64_t size = file.size_bytes.value_or(0);
    const uint64_t rest = size - std::min(size, size_on_disk(cache.partial_blob(file.etag)).value_or(0));
    needed_bytes += std::min(rest, UINT64_MAX - needed_bytes);
  }
  const std::filesystem::path folder = cache.create_blob_folder();
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  // Some network file systems report a capacity of zero.
  if (!error && space.capacity > 0 && space.available < needed_bytes) {
    fail(
        ErrorCode::kIo,
        "the disk is too full: the download needs {}, and {} has {} free; free some space, or choose another "
        "cache with --download-dir or HF_HOME",
        readable_size(needed_bytes), folder.string(), readable_size(space.available));
  }
}

}  // namespace

void download_files(RemoteRepo& remote, const RepoCache& cache, const std::vector<RemoteFile>& files,
                    bool show_progress) {
  if (files.empty()) return;
  check_free_space(cache, files);
  for (const RemoteFile& file : files) {
    const Descriptor lock = cache.lock_blob(file.etag);
    if (!has_blob(cache, file)) download_blob(remote, cache, file, show_progress);
    cache.link(file.commit, file.name, file.etag);
  }
}

}  // namespace onset::hub
