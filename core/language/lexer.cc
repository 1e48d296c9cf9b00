#include "core/language/lexer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "core/language/source.h"

namespace hone::language {
namespace {

constexpr size_t kMaxTokenLength = 128;

bool IsNamePart(unsigned char c) { return absl::ascii_isalnum(c) || c == '_'; }

size_t SkipWhile(std::string_view text, size_t at, bool (*matches)(unsigned char)) {
  while (at < text.size() && matches(text[at])) ++at;
  return at;
}

Token Number(std::string_view text) {
  const auto is = [&](size_t at, std::string_view choices) {
    return at < text.size() && choices.find(text[at]) != std::string_view::npos;
  };
  const bool hexadecimal = text[0] == '0' && is(1, "xX") && is(2, "0123456789abcdefABCDEF");
  const size_t whole = hexadecimal ? SkipWhile(text, 2, absl::ascii_isxdigit)
                                   : SkipWhile(text, 0, absl::ascii_isdigit);
  size_t end = whole;
  if (!hexadecimal && is(end, ".")) end = SkipWhile(text, end + 1, absl::ascii_isdigit);
  if (const size_t digits = end + 1 + is(end + 1, "+-"); is(end, "eE") && is(digits, "0123456789"))
    end = SkipWhile(text, digits, absl::ascii_isdigit);
  if (const size_t junk = SkipWhile(text, end + is(end, "."), IsNamePart); junk > end)
    Fail(text, "`%s` is not a number", Excerpt(text.substr(0, junk)));
  return {end == whole ? Token::Kind::kInteger : Token::Kind::kReal, text.substr(0, end)};
}

Token FirstToken(std::string_view text) {
  const unsigned char first = text[0];
  if (absl::ascii_isdigit(text[first == '.' && text.size() > 1])) return Number(text);
  if (IsNamePart(first))
    return {Token::Kind::kName, text.substr(0, SkipWhile(text, 0, IsNamePart))};
  for (const std::string_view pair : {"->", "||", "&&", "==", "!=", "<=", ">=", "<<", ">>"}) {
    if (text.starts_with(pair)) return {Token::Kind::kSymbol, text.substr(0, 2)};
  }
  if (std::string_view("()[]{},:?=<>|^&+-*/%!").find(text[0]) != std::string_view::npos)
    return {Token::Kind::kSymbol, text.substr(0, 1)};
  if (absl::ascii_isprint(first)) Fail(text, "unexpected character `%c`", first);
  Fail(text, "unexpected byte 0x%02x: a source is UTF-8 text, and ASCII outside its comments",
       first);
}

}  // namespace

Token NextToken(std::string_view& rest) {
  size_t start = SkipWhile(rest, 0, absl::ascii_isspace);
  while (start < rest.size() && rest[start] == '#') {
    start = SkipWhile(rest, start, [](unsigned char c) { return c != '\n' && c != '\r'; });
    start = SkipWhile(rest, start, absl::ascii_isspace);
  }
  if (start == rest.size()) return {Token::Kind::kEnd, rest.substr(0, 0)};
  const Token token = FirstToken(rest.substr(start));
  if (token.text.size() > kMaxTokenLength)
    Fail(token.text, "a name or number may have at most %d characters", kMaxTokenLength);
  rest.remove_prefix(start + token.text.size());
  return token;
}

}  // namespace hone::language
