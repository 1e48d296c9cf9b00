#include "client/npy.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/status/macros.h"

namespace hone::client {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = 1 << 16;
constexpr size_t kMaxRank = 8;
constexpr int64_t kBlockBytes = 1 << 20;

struct ElementType {
  std::string_view name;
  std::string_view code;  // NumPy's, without the byte order.
  int bytes() const { return code[1] - '0'; }
};

// NumPy has no bf16 of its own: ml_dtypes saves it as two raw bytes.
constexpr ElementType kElementTypes[] = {
    {"f16", "f2"}, {"bf16", "V2"}, {"f32", "f4"},  {"f64", "f8"}, {"i8", "i1"},
    {"i16", "i2"}, {"i32", "i4"},  {"i64", "i8"},  {"u8", "u1"},  {"u16", "u2"},
    {"u32", "u4"}, {"u64", "u8"},  {"bool", "b1"},
};

struct Header {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<int64_t>> shape;
};

// The header is a Python literal. Each Take function skips white space, then consumes one thing.
bool Take(std::string_view& text, std::string_view token) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (!text.starts_with(token)) return false;
  text.remove_prefix(token.size());
  return true;
}

std::optional<std::string_view> TakeString(std::string_view& text) {
  for (std::string_view quote : {"'", "\""}) {
    if (!Take(text, quote)) continue;
    const size_t end = text.find(quote);
    if (end == std::string_view::npos) return std::nullopt;
    const std::string_view value = text.substr(0, end);
    text.remove_prefix(end + 1);
    return value;
  }
  return std::nullopt;
}

std::optional<bool> TakeBool(std::string_view& text) {
  if (Take(text, "True")) return true;
  if (Take(text, "False")) return false;
  return std::nullopt;
}

std::optional<std::vector<int64_t>> TakeShape(std::string_view& text) {
  if (!Take(text, "(")) return std::nullopt;
  std::vector<int64_t> shape;
  while (!Take(text, ")")) {
    const std::string digits(text.substr(0, text.find_first_not_of("0123456789")));
    if (!absl::SimpleAtoi(digits, &shape.emplace_back())) return std::nullopt;
    text.remove_prefix(digits.size());
    Take(text, "L");  // Python 2 wrote long integers so.
    if (!Take(text, ",") && !text.starts_with(')')) return std::nullopt;
  }
  return shape;
}

absl::StatusOr<Header> ParseHeader(std::string_view text) {
  const auto malformed = [](std::string_view reason) {
    return absl::InvalidArgumentError(absl::StrCat("its header ", std::string(reason)));
  };
  if (!Take(text, "{")) return malformed("is not a dictionary");
  Header header;
  while (!Take(text, "}")) {
    const std::optional<std::string_view> key = TakeString(text);
    if (!key || !Take(text, ":")) return malformed("is not a dictionary");
    if (key == "descr") {
      header.descr = TakeString(text);
      if (!header.descr) return malformed("describes records with fields, not plain numbers");
    } else if (key == "fortran_order") {
      header.fortran_order = TakeBool(text);
      if (!header.fortran_order) return malformed("has a 'fortran_order' that is not a boolean");
    } else if (key == "shape") {
      header.shape = TakeShape(text);
      if (!header.shape) return malformed("has a 'shape' that is not a tuple of sizes");
    } else {
      return malformed("has a key other than 'descr', 'fortran_order' and 'shape'");
    }
    if (!Take(text, ",") && !text.starts_with('}')) return malformed("is not a dictionary");
  }
  if (!header.descr) return malformed("has no 'descr'");
  if (!header.fortran_order) return malformed("has no 'fortran_order'");
  if (!header.shape) return malformed("has no 'shape'");
  return header;
}

}  // namespace

absl::StatusOr<NpyReader> NpyReader::Open(const std::string& path) {
  NpyReader reader;
  reader.path_ = path;
  reader.file_.reset(std::fopen(path.c_str(), "rbe"));
  if (reader.file_ == nullptr) return reader.Refuse(std::strerror(errno));
  HONE_RETURN_IF_ERROR(reader.ReadHeader());
  HONE_RETURN_IF_ERROR(reader.CheckLength());
  return reader;
}

absl::Status NpyReader::ReadHeader() {
  std::string magic(kMagic.size(), '\0');
  std::fread(magic.data(), 1, magic.size(), file_.get());
  if (std::ferror(file_.get()) != 0) return Refuse(std::strerror(errno));
  if (magic.starts_with("PK")) return Refuse("is a .npz archive; save the array with numpy.save");
  if (magic != kMagic) return Refuse("is not a .npy file; numpy.save writes one");

  HONE_ASSIGN_OR_RETURN(const std::string version, ReadExactly(2, "header"));
  const int major = static_cast<uint8_t>(version[0]);
  if (major < 1 || major > 3) {
    return Refuse(absl::StrCat("is in version ", major, " of the .npy format; 1 to 3 are known"));
  }
  HONE_ASSIGN_OR_RETURN(const std::string length_bytes, ReadExactly(major == 1 ? 2 : 4, "header"));
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kMaxHeaderBytes) {
    return Refuse(
        absl::StrCat("its header takes ", length, " bytes; the limit is ", kMaxHeaderBytes));
  }
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadExactly(length, "header"));
  absl::StatusOr<Header> header = ParseHeader(text);
  if (!header.ok()) return Refuse(std::string(header.status().message()));

  std::string_view code = *header->descr;
  big_endian_ = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const auto* type = std::ranges::find(kElementTypes, code, &ElementType::code);
  if (type == std::end(kElementTypes)) {
    return Refuse(absl::StrCat("its type '",
                               absl::CEscape(std::string(header->descr->substr(0, 32))),
                               "' is not a float, an integer or a boolean that Hone has"));
  }
  type_ = type->name;
  element_bytes_ = type->bytes();

  shape_ = *std::move(header->shape);
  if (shape_.size() > kMaxRank) {
    return Refuse(absl::StrCat("has ", shape_.size(), " axes; the limit is ", kMaxRank));
  }
  column_major_ = *header->fortran_order && shape_.size() > 1;
  bytes_ = element_bytes_;
  for (const int64_t extent : shape_) {
    if (__builtin_mul_overflow(bytes_, extent, &bytes_)) {
      return Refuse(absl::StrCat("its shape [", absl::StrJoin(shape_, ", "), "] is too large"));
    }
  }
  return absl::OkStatus();
}

// A pipe has no length: Read finds out if one ends early.
absl::Status NpyReader::CheckLength() {
  struct stat status{};
  if (fstat(fileno(file_.get()), &status) != 0) return Refuse(std::strerror(errno));
  if (!S_ISREG(status.st_mode)) return absl::OkStatus();
  const int64_t held = status.st_size - std::ftell(file_.get());
  if (held == bytes_) return absl::OkStatus();
  return Refuse(absl::StrCat(held < bytes_ ? "is truncated" : "is longer than its header says",
                             ": ", std::string(type_), "[", absl::StrJoin(shape_, ", "), "] takes ",
                             bytes_, " bytes, and it holds ", held));
}

absl::StatusOr<std::string> NpyReader::Read(int64_t limit) {
  const int64_t count = std::min(limit - limit % element_bytes_, remaining_bytes());
  HONE_ASSIGN_OR_RETURN(std::string piece,
                        column_major_ ? GatherRowMajor(count) : ReadExactly(count, "data"));
  position_ += count;
  if (big_endian_) {
    for (auto element = piece.begin(); element != piece.end(); element += element_bytes_) {
      std::reverse(element, element + element_bytes_);
    }
  }
  // NumPy takes any byte but 0 for true.
  if (type_ == "bool") std::ranges::replace_if(piece, [](char byte) { return byte != 0; }, 1);
  return piece;
}

absl::StatusOr<std::string> NpyReader::GatherRowMajor(int64_t count) {
  // In blocks, so that memory follows what the file holds and not what its header claims.
  for (int64_t held = column_major_blocks_.size() * kBlockBytes; held < bytes_;
       held += kBlockBytes) {
    HONE_ASSIGN_OR_RETURN(column_major_blocks_.emplace_back(),
                          ReadExactly(std::min(kBlockBytes, bytes_ - held), "data"));
  }
  std::string piece(count, '\0');
  const int64_t row_length = shape_.back();
  for (int64_t done = 0; done < count;) {
    const int64_t element = (position_ + done) / element_bytes_;
    int64_t offset = 0;
    int64_t rest = element;
    for (auto extent = shape_.rbegin(); extent != shape_.rend(); ++extent) {
      offset = offset * *extent + rest % *extent * element_bytes_;
      rest /= *extent;
    }
    const int64_t stride = bytes_ / row_length;
    for (int64_t column = element % row_length; column < row_length && done < count; ++column) {
      std::memcpy(&piece[done], &column_major_blocks_[offset / kBlockBytes][offset % kBlockBytes],
                  element_bytes_);
      offset += stride;
      done += element_bytes_;
    }
  }
  return piece;
}

absl::StatusOr<std::string> NpyReader::ReadExactly(int64_t count, std::string_view part) {
  std::string bytes(count, '\0');
  if (std::fread(bytes.data(), 1, count, file_.get()) == count) return bytes;
  if (std::ferror(file_.get()) != 0) return Refuse(std::strerror(errno));
  return Refuse(absl::StrCat("is truncated: it ends in its ", std::string(part)));
}

absl::Status NpyReader::Refuse(std::string_view reason) const {
  return absl::InvalidArgumentError(absl::StrCat(path_, ": ", std::string(reason)));
}

absl::Status NpyWriter::WriteHeader(std::string_view type, absl::Span<const int64_t> shape) {
  const auto* element = std::ranges::find(kElementTypes, type, &ElementType::name);
  if (element == std::end(kElementTypes)) {
    return absl::InternalError(absl::StrCat(".npy files have no type ", std::string(type)));
  }
  std::string text =
      absl::StrCat("{'descr': '", element->bytes() == 1 ? "|" : "<", std::string(element->code),
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(shape, ", "),
                   shape.size() == 1 ? "," : "", "), }");
  // The elements start at a multiple of 64 bytes.
  constexpr size_t kPreambleBytes = kMagic.size() + 4;
  text.append(63 - (kPreambleBytes + text.size()) % 64, ' ').push_back('\n');
  std::string header(kMagic);
  header += {1, 0, static_cast<char>(text.size() % 256), static_cast<char>(text.size() / 256)};
  remaining_bytes_ = element->bytes();
  for (const int64_t extent : shape) remaining_bytes_ *= extent;
  return file_.Write(header + text);
}

absl::Status NpyWriter::Write(std::string_view bytes) {
  remaining_bytes_ -= std::ssize(bytes);
  return file_.Write(bytes);
}

absl::Status NpyWriter::Commit() {
  if (remaining_bytes_ != 0) return absl::InternalError("an array's bytes do not match its shape");
  return file_.Commit();
}

}  // namespace hone::client
