// The log of a server or a worker.
#pragma once

#include <initializer_list>
#include <string>

#include "absl/strings/str_cat.h"

namespace hone {

struct LogField {
  LogField(const char* key, const absl::AlphaNum& value) : key(key), value(value.Piece()) {}

  const char* key;
  std::string value;
};

// One line of logfmt on standard error: `time=... event=... key="any text"`. Thread-safe.
void Log(const char* event, std::initializer_list<LogField> fields = {});

}  // namespace hone
