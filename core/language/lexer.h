// Splits source text into tokens.
#pragma once

#include <cstdint>
#include <string_view>

namespace hone::language {

struct Token {
  enum class Kind : uint8_t { kName, kInteger, kReal, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  std::string_view text;  // A part of the source. kEnd's is empty, and follows the last token.
};

// Takes the first token off `rest`. Throws SourceError.
Token NextToken(std::string_view& rest);

}  // namespace hone::language
