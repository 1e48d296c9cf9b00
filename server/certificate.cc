#include "server/certificate.h"

#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "core/status/macros.h"
#include "worker/process/file.h"

namespace hone::server {
namespace {

constexpr char kKeyFile[] = "identity.pem";       // With the certificate that was made for it.
constexpr char kChainFile[] = "certificate.pem";  // Whichever was served last.

// A farm is reached under many names and addresses, so its own certificate has this one.
constexpr char kServerName[] = "hone";

constexpr int64_t kLongestFile = 1 << 20;

template <auto kFree>
struct Free {
  void operator()(auto* object) const { kFree(object); }
};
using Bio = std::unique_ptr<BIO, Free<BIO_free>>;
using Key = std::unique_ptr<EVP_PKEY, Free<EVP_PKEY_free>>;
using Certificate = std::unique_ptr<X509, Free<X509_free>>;

Bio Reading(const std::string& text) { return Bio(BIO_new_mem_buf(text.data(), text.size())); }

template <typename Write>
std::string Written(Write write) {
  const Bio sink(BIO_new(BIO_s_mem()));
  write(sink.get());
  char* data = nullptr;
  const int64_t size = BIO_get_mem_data(sink.get(), &data);
  return {data, data + size};
}

std::vector<Certificate> ParseChain(const std::string& text) {
  std::vector<Certificate> chain;
  const Bio source = Reading(text);
  while (X509* next = PEM_read_bio_X509(source.get(), nullptr, nullptr, nullptr)) {
    chain.emplace_back(next);
  }
  return chain;
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const worker::File file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.descriptor() >= 0 && file.size() > kLongestFile) errno = EFBIG;
  if (file.descriptor() >= 0 && file.size() <= kLongestFile) {
    if (absl::StatusOr<std::string> text = file.Read(); text.ok()) return text;
  }
  const char* reason = std::strerror(errno);
  return absl::InvalidArgumentError(absl::StrCat("cannot read ", path, ": ", reason));
}

// Whole or not at all. A file that is right already needs no room on the disk.
absl::Status WriteFile(const std::string& path, const std::string& text) {
  if (ReadFile(path).value_or("") == text) return absl::OkStatus();
  const std::string temporary = path + ".new";
  const worker::File file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (file.descriptor() >= 0 && file.Append(text).ok() && fsync(file.descriptor()) == 0 &&
      rename(temporary.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  return worker::SystemError("cannot write " + path);
}

// It is good at any date, since a board with no clock may think that it is 1970.
absl::Status MakeIdentity() {
  const Key key(EVP_EC_gen("P-256"));
  const Certificate certificate(X509_new());
  X509* made = certificate.get();
  X509_set_version(made, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(made), 1);
  ASN1_TIME_set_string_X509(X509_getm_notBefore(made), "19700101000000Z");
  ASN1_TIME_set_string_X509(X509_getm_notAfter(made), "99991231235959Z");
  // With a name of its own, another farm's certificate is never taken for its issuer.
  const std::string subject = "Hone farm " + access::NewSecret().substr(0, 16);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(subject.c_str()), -1, -1, 0);
  X509_set_issuer_name(made, X509_get_subject_name(made));
  const std::unique_ptr<X509_EXTENSION, Free<X509_EXTENSION_free>> name(X509V3_EXT_conf_nid(
      nullptr, nullptr, NID_subject_alt_name, absl::StrCat("DNS:", kServerName).c_str()));
  if (key == nullptr || X509_add_ext(made, name.get(), -1) != 1 ||
      X509_set_pubkey(made, key.get()) != 1 || X509_sign(made, key.get(), EVP_sha256()) == 0) {
    return absl::InternalError("cannot make a certificate");
  }
  return WriteFile(kKeyFile, Written([&](BIO* sink) {
                     PEM_write_bio_PrivateKey(sink, key.get(), nullptr, nullptr, 0, nullptr,
                                              nullptr);
                     PEM_write_bio_X509(sink, made);
                   }));
}

}  // namespace

absl::StatusOr<Identity> ReadIdentity(const std::string& chain_file, const std::string& key_file) {
  HONE_ASSIGN_OR_RETURN(const std::string chain_text, ReadFile(chain_file));
  HONE_ASSIGN_OR_RETURN(const std::string key_text, ReadFile(key_file));
  const std::vector<Certificate> chain = ParseChain(chain_text);
  if (chain.empty()) return absl::InvalidArgumentError(chain_file + " holds no PEM certificate");
  char no_password[] = "";
  const Key key(PEM_read_bio_PrivateKey(Reading(key_text).get(), nullptr, nullptr, no_password));
  if (key == nullptr) {
    return absl::InvalidArgumentError(key_file + " holds no PEM private key without a password");
  }
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(key_file, " is not the key of the first certificate in ", chain_file));
  }
  // Written afresh, since one file may hold both and the chain is no secret.
  return Identity{Written([&](BIO* sink) {
                    for (const Certificate& each : chain) PEM_write_bio_X509(sink, each.get());
                  }),
                  Written([&](BIO* sink) {
                    PEM_write_bio_PrivateKey(sink, key.get(), nullptr, nullptr, 0, nullptr,
                                             nullptr);
                  })};
}

absl::StatusOr<Identity> AdoptIdentity(std::optional<Identity> own) {
  static absl::Mutex mutex(absl::kConstInit);
  const absl::MutexLock lock(&mutex);
  if (!own) {
    if (std::error_code unused; !std::filesystem::exists(kKeyFile, unused)) {
      HONE_RETURN_IF_ERROR(MakeIdentity());
    }
    HONE_ASSIGN_OR_RETURN(own, ReadIdentity(kKeyFile, kKeyFile));
  }
  HONE_RETURN_IF_ERROR(WriteFile(kChainFile, own->chain));
  return *std::move(own);
}

absl::StatusOr<access::Token> ReadTrust() {
  if (std::error_code unused; !std::filesystem::exists(kChainFile, unused)) {
    HONE_RETURN_IF_ERROR(AdoptIdentity(std::nullopt).status());
  }
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadFile(kChainFile));
  const std::vector<Certificate> chain = ParseChain(text);
  if (chain.empty()) return absl::InternalError(absl::StrCat(kChainFile, " holds no certificate"));
  access::Token token;
  if (X509_check_host(chain.front().get(), kServerName, 0, 0, nullptr) == 1) {
    token.server_name = kServerName;
  }
  if (X509* root = chain.back().get(); X509_self_signed(root, /*verify_signature=*/1) == 1) {
    token.root = Written([&](BIO* sink) { i2d_X509_bio(sink, root); });
  }
  return token;
}

}  // namespace hone::server
