// Generates the tables of docs/operators.md.
#include <gmock/gmock.h>

#include <fstream>

#include "absl/strings/str_replace.h"
#include "core/onnx/operators.h"
#include "tests/onnx/model.h"

namespace hone::onnx {
namespace {

std::string Tables() {
  std::string text = absl::StrFormat(
      "\n## Limits\n\n| Limit | Most |\n| --- | --- |\n"
      "| Opset | %d |\n"
      "| Nodes, with functions expanded | %d |\n"
      "| Stages that they become | %d |\n"
      "| Depth of functions and branches | %d |\n"
      "| Rank of a tensor | %d |\n"
      "| Elements of a tensor, and terms of a sum | %d |\n"
      "| Indices of a sum, with those of its result | %d |\n"
      "| A window's stride, dilation or padding, and a resized extent | %d |\n"
      "| Elements that give a shape or axes | %d |\n"
      "| Operations to find all shapes | %d |\n"
      "| Operations and operands in an extent that depends on open dimensions | %d |\n",
      kNewestOpset, kMaxNodes, kMaxStages, kMaxNesting, kMaxTensorRank, kMaxElements,
      kMaxStageIndices, kMaxStep, kMaxShapeElements, kMaxShapeWork, kMaxSizeNodes);
  for (const Family& family : Families()) {
    text += absl::StrFormat("\n## %s\n\n| Operator | Attributes | Notes |\n| --- | --- | --- |\n",
                            family.title);
    for (const Operator& row : family.operators()) {
      const std::string names = absl::StrReplaceAll(std::string(row.attributes), {{" ", "`, `"}});
      text += absl::StrFormat("| `%s`%s | %s | %s |\n", row.name,
                              row.since > 1 ? absl::StrCat(", from opset ", row.since) : "",
                              names.empty() ? "" : "`" + names + "`", row.note);
    }
  }
  return text;
}

TEST(Documentation, ListsTheOperatorsThatTheCodeHas) {
  const std::string path = HONE_SOURCE_DIR "/docs/operators.md";
  const std::string stored = ReadFile(path);
  const std::string_view marker = "documentation_test.cc. -->\n";
  ASSERT_TRUE(stored.contains(marker));
  const std::string fresh = stored.substr(0, stored.find(marker) + marker.size()) + Tables();
  if (fresh == stored) return;
  const std::string copy = HONE_BIN_DIR "/../operators.md";
  std::ofstream(copy) << fresh;
  FAIL() << "The tables are stale. To renew them: cp " << copy << " " << path;
}

}  // namespace
}  // namespace hone::onnx
