// The bytes are the program's fields in order, then a checksum. Numbers are varints. An expression
// is written in full once, and after that as its number. An empty list of dimensions is left out.
#include "core/ir/serialize.h"

#include <utility>

#include "absl/container/flat_hash_map.h"

namespace hone::ir {
namespace {

// FNV-1a, as eight bytes.
std::string Checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  std::string sum;
  for (int shift = 0; shift < 64; shift += 8) sum.push_back(static_cast<char>(hash >> shift));
  return sum;
}

// Each type's fields, for both directions.
template <typename Archive, typename T>
void Fields(Archive& archive, T& value) {
  const auto all = [&](auto&... fields) { (archive.Transfer(fields), ...); };
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Node>) {
    all(value.op, value.type, value.lanes, value.id, value.component, value.bits, value.args);
  } else if constexpr (std::is_same_v<Plain, Axis>) {
    all(value.name, value.extent);
  } else if constexpr (std::is_same_v<Plain, Dimension>) {
    all(value.name, value.range.min, value.range.max);
  } else if constexpr (std::is_same_v<Plain, Reduction>) {
    all(value.axes, value.identity, value.combiner);
  } else if constexpr (std::is_same_v<Plain, Stage>) {
    all(value.name, value.role, value.types, value.axes, value.values, value.reduction,
        value.table);
  } else {
    all(value.name, value.stages, value.parameters, value.checks);
  }
}

class Writer {
 public:
  template <typename T>
  void Transfer(const T& value) {
    if constexpr (std::is_class_v<T>) {
      Fields(*this, value);
    } else {
      auto rest = static_cast<uint64_t>(value);
      for (; rest >= 128; rest >>= 7) bytes_.push_back(static_cast<char>(rest | 128));
      bytes_.push_back(static_cast<char>(rest));
    }
  }

  void Transfer(const std::string& text) {
    Transfer(text.size());
    bytes_ += text;
  }

  template <typename T>
  void Transfer(const std::vector<T>& list) {
    Transfer(list.size());
    for (const T& item : list) Transfer(item);
  }

  void Transfer(const std::optional<Reduction>& reduction) {
    Transfer(reduction.has_value());
    if (reduction) Transfer(*reduction);
  }

  void Transfer(const Expr& expr) {
    if (const auto known = numbers_.find(expr); known != numbers_.end())
      return Transfer(known->second);
    Transfer(0);
    Transfer(*expr);
    numbers_.emplace(expr, numbers_.size() + 1);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  absl::flat_hash_map<Expr, size_t> numbers_;
};

// After a fault it reads only zeros, which end every list.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <typename T>
  void Transfer(T& value) {
    if constexpr (std::is_class_v<T>) {
      Fields(*this, value);
    } else {
      value = static_cast<T>(Number());
    }
  }

  void Transfer(std::string& text) {
    const size_t size = Count();
    text = rest_.substr(0, size);
    rest_.remove_prefix(size);
  }

  template <typename T>
  void Transfer(std::vector<T>& list) {
    for (size_t left = Count(); left > 0 && !failed_; --left) Transfer(list.emplace_back());
  }

  void Transfer(std::optional<Reduction>& reduction) {
    if (Number() != 0) Transfer(reduction.emplace());
  }

  void Transfer(Expr& expr) {
    const uint64_t number = Number();
    failed_ |= number > known_.size() || depth_ > 2 * kMaxDepth;
    if (failed_ || number > 0) {
      expr = failed_ ? Expr(0) : known_[number - 1];
      return;
    }
    Node node;
    ++depth_;
    Transfer(node);
    --depth_;
    expr = known_.emplace_back(std::move(node));
    failed_ |= expr->depth > 2 * kMaxDepth;  // Even destroying it recurses.
  }

  bool has_more() const { return !rest_.empty(); }
  bool complete() const { return !failed_ && rest_.empty(); }

 private:
  uint64_t Number() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && !failed_ && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      number |= (byte & uint64_t{127}) << shift;
      if (byte < 128) return number;
    }
    failed_ = true;
    return 0;
  }

  size_t Count() {
    const uint64_t count = Number();
    failed_ |= count > rest_.size();
    return failed_ ? 0 : count;
  }

  std::string_view rest_;
  std::vector<Expr> known_;
  int depth_ = 0;
  bool failed_ = false;
};

}  // namespace

std::string Serialize(const Program& program) {
  Writer writer;
  writer.Transfer(program);
  if (!program.dimensions.empty()) writer.Transfer(program.dimensions);
  return writer.bytes() + Checksum(writer.bytes());
}

absl::StatusOr<Program> Deserialize(std::string_view bytes) {
  const std::string_view body = bytes.substr(0, bytes.size() - sizeof(uint64_t));
  if (bytes.substr(body.size()) == Checksum(body)) {
    Program program;
    Reader reader(body);
    reader.Transfer(program);
    if (reader.has_more()) reader.Transfer(program.dimensions);
    if (reader.complete()) return program;
  }
  return absl::DataLossError("the bytes of a program are damaged");
}

}  // namespace hone::ir
