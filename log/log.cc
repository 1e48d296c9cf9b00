#include "log/log.h"

#include <cstdio>

#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "log/printable.h"

namespace hone {

void Log(const char* event, std::initializer_list<LogField> fields) {
  std::string line =
      absl::FormatTime("time=%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  absl::StrAppend(&line, " event=", event);
  for (const auto& [key, value] : fields) {
    const std::string text = absl::StrReplaceAll(
        Printable(value), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"\t", "\\t"}});
    const char* quote = text.empty() || text.find_first_of(" =\\") != text.npos ? "\"" : "";
    absl::StrAppend(&line, " ", key, "=", quote, text, quote);
  }
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace hone
