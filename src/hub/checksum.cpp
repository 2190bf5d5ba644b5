#include "hub/checksum.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "base/file.h"
#include "hub/names.h"

namespace onset::hub {
namespace {

std::string hex_digest(const EVP_MD* algorithm, std::string_view prefix, const InputFile& file) {
  const auto require = [](int result) {
    if (result != 1) fail(ErrorCode::kInternal, "OpenSSL cannot compute a checksum; check its configuration");
  };
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require(EVP_DigestInit_ex(context.get(), algorithm, nullptr));
  require(EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()));
  std::vector<std::byte> buffer(256 << 10);
  for (uint64_t offset = 0; offset < file.size(); offset += buffer.size()) {
    const std::span piece(buffer.data(), std::min<uint64_t>(buffer.size(), file.size() - offset));
    file.read(offset, piece).or_throw();
    require(EVP_DigestUpdate(context.get(), piece.data(), piece.size()));
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned digest_bytes = 0;
  require(EVP_DigestFinal_ex(context.get(), digest.data(), &digest_bytes));
  std::string hex;
  for (unsigned i = 0; i < digest_bytes; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex;
}

}  // namespace

bool matches_etag(const std::filesystem::path& path, const std::string& etag) {
  const InputFile file = InputFile::open(path).or_throw();
  if (is_lower_hex(etag, 64)) return hex_digest(EVP_sha256(), {}, file) == etag;
  if (is_lower_hex(etag, 40))
    return hex_digest(EVP_sha1(), fmt::format("blob {}", file.size()) + '\0', file) == etag;
  return true;
}

}  // namespace onset::hub
