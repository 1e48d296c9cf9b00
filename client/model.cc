#include "client/model.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "onnx_outline.pb.h"

namespace hone::client {
namespace {

namespace fs = std::filesystem;

// A message holds less than 2 GiB, and a request has a schedule and records too.
constexpr uintmax_t kMaxModelBytes = uintmax_t{2000} << 20;
constexpr std::string_view kLocationKey = "location";

class Locations {
 public:
  explicit Locations(const std::string& onnx) {
    // Parsing would copy the weights of a model that holds its own.
    if (memmem(onnx.data(), onnx.size(), kLocationKey.data(), kLocationKey.size()) == nullptr) {
      return;
    }
    outline::Model model;
    if (!model.ParseFromString(onnx)) return;
    Visit(model.graph());
    for (const outline::Function& function : model.functions()) VisitEach(function.node());
  }

  const std::set<std::string>& all() const { return all_; }

 private:
  void VisitEach(const auto& messages) {
    for (const auto& message : messages) Visit(message);
  }

  void Visit(const outline::Graph& graph) {
    VisitEach(graph.initializer());
    VisitEach(graph.node());
  }

  void Visit(const outline::Node& node) {
    for (const outline::Attribute& attribute : node.attribute()) {
      Visit(attribute.t());
      Visit(attribute.g());
      VisitEach(attribute.tensors());
      VisitEach(attribute.graphs());
    }
  }

  void Visit(const outline::Tensor& tensor) {
    for (const outline::Tensor::Entry& entry : tensor.external_data()) {
      if (tensor.is_external() && entry.key() == kLocationKey) all_.insert(entry.value());
    }
  }

  std::set<std::string> all_;
};

// A regular file, and what messages call it.
struct SizedFile {
  std::string title;
  fs::path path;
  uintmax_t bytes = 0;
};

absl::Status CannotRead(const std::string& title, const std::string& reason) {
  return absl::InvalidArgumentError(absl::StrCat("cannot read ", title, ": ", reason));
}

absl::StatusOr<SizedFile> Measure(const std::string& title, const fs::path& path) {
  std::error_code error;
  const bool is_regular = fs::is_regular_file(path, error);
  const uintmax_t bytes = is_regular ? fs::file_size(path, error) : 0;
  if (error) return CannotRead(title, error.message());
  if (!is_regular) return CannotRead(title, "it is not a regular file");
  return SizedFile{title, path, bytes};
}

// A model is anyone's, so it must not make the client send the user's other files to a farm.
absl::StatusOr<SizedFile> FindExternal(const fs::path& model, const std::string& location) {
  const std::string title =
      absl::StrCat("'", absl::Utf8SafeCHexEscape(location), "', the weights of ", model.string());
  // The API's strings are UTF-8.
  if (location.contains('\0') || !google::protobuf::internal::IsStructurallyValidUTF8(location)) {
    return CannotRead(title, "that is not a file's name");
  }
  const fs::path relative = location;
  if (relative.is_absolute() || std::ranges::contains(relative, "..")) {
    return CannotRead(title, "it must lie inside the model's folder");
  }
  std::error_code error;
  const fs::path folder = fs::canonical(model.parent_path() / ".", error);
  const fs::path real = error ? "" : fs::canonical(folder / relative, error);
  if (error) return CannotRead(title, error.message());
  if (!std::ranges::starts_with(real, folder)) {
    return CannotRead(title, "it is a link that leaves the model's folder");
  }
  return Measure(title, real);
}

absl::Status CheckFits(const fs::path& model, uintmax_t bytes) {
  if (bytes <= kMaxModelBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(model.string(),
                                                 " is larger, with its weights, than the limit of ",
                                                 kMaxModelBytes >> 20, " MiB"));
}

absl::StatusOr<std::string> Contents(const SizedFile& file) {
  std::ifstream stream(file.path, std::ios::binary);
  if (!stream) return CannotRead(file.title, std::strerror(errno));
  std::string bytes;
  bytes.resize_and_overwrite(
      file.bytes, [&](char* data, size_t) { return stream.read(data, file.bytes).gcount(); });
  if (stream.bad()) return CannotRead(file.title, std::strerror(errno));
  return bytes;
}

}  // namespace

absl::StatusOr<v1::Model> ReadModel(const fs::path& path) {
  v1::Model model;
  HONE_ASSIGN_OR_RETURN(const SizedFile main, Measure(path.string(), path));
  HONE_RETURN_IF_ERROR(CheckFits(path, main.bytes));
  HONE_ASSIGN_OR_RETURN(*model.mutable_onnx(), Contents(main));

  std::map<std::string, SizedFile> files;
  uintmax_t bytes = main.bytes;
  for (const std::string& location : Locations(model.onnx()).all()) {
    HONE_ASSIGN_OR_RETURN(files[location], FindExternal(path, location));
    bytes += location.size() + files[location].bytes;
    HONE_RETURN_IF_ERROR(CheckFits(path, bytes));
  }
  for (const auto& [location, file] : files) {
    HONE_ASSIGN_OR_RETURN((*model.mutable_files())[location], Contents(file));
  }
  return model;
}

}  // namespace hone::client
