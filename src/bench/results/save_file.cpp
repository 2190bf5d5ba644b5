#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "base/file.h"
#include "bench/results/result_writer.h"

namespace onset::bench {
namespace {

namespace fs = std::filesystem;

Error write_error(const fs::path& path, int number) {
  return make_error(ErrorCode::kIo, "cannot write {}: {}; choose another path", path.string(),
                    std::generic_category().message(number));
}

// Such as /dev/stdout or a pipe, which must be written and not replaced.
bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(fs::status(path, ignored));
}

// What a link points to, so that the link survives.
fs::path final_path(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(path, error);
  return error ? path : resolved;
}

struct Draft {
  fs::path path;
  Descriptor fd;
};

// A new file in the folder of `path`.
Result<Draft> open_draft(const fs::path& path) {
  const fs::path target = final_path(path);
  std::error_code error;
  if (path.empty()) return write_error(path, ENOENT);
  if (!path.has_filename() || fs::is_directory(target, error)) return write_error(path, EISDIR);
  if (error == std::errc::filename_too_long) return write_error(path, ENAMETOOLONG);
  error.clear();
  if (target.has_parent_path()) fs::create_directories(target.parent_path(), error);
  if (error) return write_error(path, error.value());
  fs::path draft = target.parent_path() / fmt::format(".onset-{:08x}.tmp", std::random_device()());
  Descriptor fd(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (fd.get() < 0) return write_error(path, errno);
  if (struct stat old{}; ::stat(target.c_str(), &old) == 0) ::fchmod(fd.get(), old.st_mode & 0777);
  return Draft{std::move(draft), std::move(fd)};
}

bool write_all(const Descriptor& fd, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t count = ::write(fd.get(), contents.data(), contents.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) contents.remove_prefix(count);
  }
  return true;
}

}  // namespace

Status save_file(const fs::path& path, std::string_view contents) {
  if (is_stream(path)) {
    const Descriptor fd(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return fd.get() >= 0 && write_all(fd, contents) ? Status() : write_error(path, errno);
  }
  const Result<Draft> draft = open_draft(path);
  if (!draft.ok()) return draft.error();
  const fs::path target = final_path(path);
  if (write_all(draft->fd, contents) && ::fsync(draft->fd.get()) == 0 &&
      ::rename(draft->path.c_str(), target.c_str()) == 0)
    return {};
  const int number = errno;
  ::unlink(draft->path.c_str());
  return write_error(path, number);
}

Status check_writable(const fs::path& path) {
  if (is_stream(path)) return ::access(path.c_str(), W_OK) == 0 ? Status() : write_error(path, errno);
  const Result<Draft> draft = open_draft(path);
  if (!draft.ok()) return draft.error();
  ::unlink(draft->path.c_str());
  return {};
}

}  // namespace onset::bench
