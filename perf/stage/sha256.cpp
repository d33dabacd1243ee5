#include "perf/stage/sha256.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <fstream>
#include <memory>

namespace thinmm::perf {

std::string sha256_of_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!file || EVP_DigestInit(state.get(), EVP_sha256()) != 1) return {};
  for (std::array<char, 65536> block{}; file.read(block.data(), block.size()).gcount() > 0;) {
    EVP_DigestUpdate(state.get(), block.data(), file.gcount());
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_DigestFinal(state.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace thinmm::perf
