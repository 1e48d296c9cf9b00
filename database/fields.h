// The fields of one line of an export.
#pragma once

#include <simdjson.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace hone::database {

// A field that is at fault reads as empty, and status() names the first such.
class Fields {
 public:
  explicit Fields(simdjson::dom::object object) : object_(object) {}

  // T is bool, int64_t, double, std::string_view or simdjson::dom::array.
  template <typename T>
  std::optional<T> Maybe(const char* name) {
    simdjson::dom::element field;
    if (object_[name].get(field) != simdjson::SUCCESS || field.is_null()) return std::nullopt;
    if (T value{}; field.get(value) == simdjson::SUCCESS) return value;
    Require(false, name, "is of the wrong type");
    return std::nullopt;
  }

  template <typename T>
  T Get(const char* name) {
    const std::optional<T> value = Maybe<T>(name);
    Require(value.has_value(), name, "is missing");
    return value.value_or(T());
  }

  // Text that is safe to print, which in `lines` may have several.
  std::string Text(const char* name, bool lines = false) {
    const auto text = Get<std::string_view>(name);
    const auto is_control = [&](unsigned char c) {
      return (c < ' ' || c == 0x7f) && !(lines && (c == '\n' || c == '\t' || c == '\r'));
    };
    Require(std::ranges::none_of(text, is_control), name, "has a control character");
    return std::string(text);
  }

  void Require(bool holds, const char* name, const char* otherwise) {
    if (!holds)
      status_.Update(absl::InvalidArgumentError(absl::StrCat("`", name, "` ", otherwise)));
  }

  const absl::Status& status() const { return status_; }

 private:
  const simdjson::dom::object object_;
  absl::Status status_;
};

}  // namespace hone::database
